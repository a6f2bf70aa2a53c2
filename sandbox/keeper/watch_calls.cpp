#include "sandbox/keeper/watch_calls.hpp"

#include <poll.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#include <csignal>

namespace entomb::launcher {

Try<> try_watch_calls() {
  ENTOMB_LET(const Fd file, open_file(Step::root, AT_FDCWD, "/dev/null", O_RDONLY));
  ENTOMB_LET(Fd spare, open_file(Step::root, AT_FDCWD, "/dev/null", O_RDONLY));
  uint32_t next = 0;
  const auto expect = [&next](bool worked) -> Try<> {
    if (!worked) return Failure{Step::calls, errno, next};
    ++next;
    return success();
  };
  char byte = 0;
  struct statfs space{};
  const timespec no_time{};
  rusage usage{};
  static_assert(std::size(wire::watch_calls) == 8, "the calls below are in the order of that list");
  ENTOMB_TRY(expect(::close(spare.release()) == 0));
  ENTOMB_TRY(expect(::syscall(SYS_close_range, ~0U, ~0U, 0) == 0));
  ENTOMB_TRY(expect(::pread(file.get(), &byte, 1, 0) == 0));
  ENTOMB_TRY(expect(::fstatfs(file.get(), &space) == 0));
  ENTOMB_TRY(expect(::ppoll(nullptr, 0, &no_time, nullptr) == 0));
  ENTOMB_TRY(expect(::kill(0, 0) == 0));
  ENTOMB_TRY(expect(::waitpid(-1, nullptr, WNOHANG) < 0 && errno == ECHILD));
  return expect(::getrusage(RUSAGE_SELF, &usage) == 0);
}

}  // namespace entomb::launcher
