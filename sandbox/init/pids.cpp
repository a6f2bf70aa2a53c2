#include "sandbox/init/pids.hpp"

#include <algorithm>
#include <csignal>

namespace entomb::launcher {
namespace {

// Up to here pids are tried one by one. The kernel wraps around to 300, so a last pid below that is the highest.
constexpr pid_t few_pids = 128;

using Groups = std::array<bool, few_pids + 1>;

// A signal to a group also reaches a child that is being forked. A runner is in init's group, 0, until it has its own.
void signal_groups(pid_t last, int signal, Groups& was_signalled) {
  for (pid_t process = 2; process <= last; ++process) {
    const pid_t group = ::getpgid(process);
    if (group == 0 || group > last) {
      ::kill(process, signal);
    } else if (group > 1 && !std::exchange(was_signalled[static_cast<size_t>(group)], true)) {
      ::kill(-group, signal);
    }
  }
}

}  // namespace

// No fork escapes kill(-1), but it walks every process of the host, so ending N jobs would cost N squared.
Try<> Pids::signal_all(int signal) const {
  ENTOMB_LET(const uint64_t last, read_number(last_pid_.get()));
  if (last_pid_ && last <= few_pids) {
    if (signal != SIGKILL) {
      Groups was_signalled{};
      signal_groups(static_cast<pid_t>(last), signal, was_signalled);
      // A process may have left its group just before that was signalled.
      ENTOMB_LET(const uint64_t last_by_now, read_number(last_pid_.get()));
      signal_groups(static_cast<pid_t>(std::min<uint64_t>(last_by_now, few_pids)), signal, was_signalled);
      return success();
    }
    // A parent comes before its child, and cannot finish a fork once it is killed. So only a higher pid can be missed.
    for (pid_t process = 2; process <= static_cast<pid_t>(last); ++process) {
      if (::kill(process, SIGKILL) < 0 && errno != ESRCH) return Failure{Step::resources, errno};
    }
    ENTOMB_LET(const uint64_t last_by_now, read_number(last_pid_.get()));
    if (last_by_now == last) return success();
  }
  // ESRCH means that no other process is left.
  if (::kill(-1, signal) < 0 && errno != ESRCH) return Failure{Step::resources, errno};
  return success();
}

Try<> Pids::start_over() const { return check(Step::renewal, ::pwrite(last_pid_.get(), "1", 1, 0)); }

}  // namespace entomb::launcher
