#include "core/base/user_namespace.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "core/base/files.hpp"
#include "core/base/format.hpp"

namespace entomb {
namespace {

// Returns false if it is too late for that.
[[gnu::no_sanitize_address]] bool die_with(pid_t parent) {
  return ::syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL) == 0 && ::syscall(SYS_getppid) == parent;
}

// It runs beside the thread whose errno it shares, so it makes only calls that do not fail.
[[gnu::no_sanitize_address]] int wait_to_be_killed(void* parent) {
  constexpr uint64_t all_signals = ~uint64_t{0};
  if (die_with(*static_cast<pid_t*>(parent)))
    ::syscall(SYS_ppoll, nullptr, 0, nullptr, &all_signals, sizeof all_signals);
  return 0;
}

struct Visit {
  int user_namespace;
  pid_t parent;
  const Work& work;
  Result<> outcome = make_error(ErrorCode::system, "a process of Entomb's was killed");
};

int do_visit(void* argument) {
  Visit& visit = *static_cast<Visit*>(argument);
  if (::setns(visit.user_namespace, CLONE_NEWUSER) < 0) {
    visit.outcome = os_error("cannot enter a user namespace");
  } else if (die_with(visit.parent)) {
    visit.outcome = visit.work();
  }
  return 0;
}

}  // namespace

// A process is the only way to make one. Neither of these children signals its end, so the host program sees nothing.
Result<Fd> make_user_namespace(const std::function<Result<>(pid_t)>& write_maps) {
  alignas(16) std::array<char, 16384> stack;
  pid_t parent = ::getpid();
  const pid_t child = ::clone(wait_to_be_killed, stack.end(), CLONE_VM | CLONE_FILES | CLONE_NEWUSER, &parent);
  if (child < 0) return os_error("cannot make a user namespace");
  const Result<> mapped = write_maps(child);
  Result<Fd> made = mapped ? open_at(AT_FDCWD, formatted("/proc/{}/ns/user", child), O_RDONLY) : mapped.error();
  ::kill(child, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(child, nullptr, __WALL));
  return made;
}

Result<> write_id_maps(pid_t process, std::string_view uids, std::string_view gids) {
  ENTOMB_TRY(write_file(formatted("/proc/{}/uid_map", process), uids));
  ENTOMB_TRY(write_file(formatted("/proc/{}/setgroups", process), "deny"));
  return write_file(formatted("/proc/{}/gid_map", process), gids);
}

Result<> in_user_namespace(const Fd& user_namespace, const Work& work) {
  if (::geteuid() == 0) return work();
  alignas(16) std::array<char, size_t{1} << 20> stack;
  Visit visit{user_namespace.get(), ::getpid(), work};
  const pid_t child = ::clone(do_visit, stack.end(), CLONE_VM | CLONE_VFORK | CLONE_FILES, &visit);
  if (child < 0) return os_error("cannot start a process");
  TEMP_FAILURE_RETRY(::waitpid(child, nullptr, __WALL));
  return std::move(visit.outcome);
}

}  // namespace entomb
