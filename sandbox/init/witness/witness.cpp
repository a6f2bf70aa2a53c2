#include "sandbox/init/witness/witness.hpp"

#include <sys/syscall.h>

#include "sandbox/init/witness/attempts.hpp"

namespace entomb::launcher {

// The verdict rests only on the call's registers, which the caller cannot change while it waits. Both ioctls fail if
// the caller has been killed meanwhile, and then there is nothing to answer.
void answer_call(const Fd& listener, UsualFilters usual, ClueBook* book) {
  seccomp_notif call{};
  if (::syscall(SYS_ioctl, listener.get(), SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) return;
  std::optional<int> refusal = refusal_of(call.data, usual);
  // With a listener of its own, a command could let its closed calls through. The kernel refuses that only for as long
  // as init's is open.
  if (call.data.nr == SYS_seccomp && (call.data.args[1] & SECCOMP_FILTER_FLAG_NEW_LISTENER) != 0) refusal = EBUSY;

  if (book != nullptr && !refusal) look_at_call(call, *book);
  if (book != nullptr && refusal.value_or(0) != 0)
    book->note(wire::Clue::Kind::call, {}, static_cast<uint32_t>(call.data.nr));

  seccomp_notif_resp answer{.id = call.id, .error = -refusal.value_or(0)};
  if (!refusal) answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  ::syscall(SYS_ioctl, listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

}  // namespace entomb::launcher
