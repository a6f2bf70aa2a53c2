#include "core/base/child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

namespace entomb {

Result<Child> Child::start(const std::vector<std::string>& argv, char* const* environment, std::span<const int> fds,
                           const char* program) {
  // Copies above the targets, so that placing one cannot overwrite another.
  const int first_free = 3 + static_cast<int>(fds.size());
  std::vector<Fd> copies;
  for (const int fd : fds) {
    if (!copies.emplace_back(::fcntl(fd, F_DUPFD_CLOEXEC, first_free))) return os_error("cannot start " + argv[0]);
  }
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDWR, 0);
  for (int fd = 1; fd < first_free; ++fd) {
    ::posix_spawn_file_actions_adddup2(&actions, fd < 3 ? 0 : copies[static_cast<size_t>(fd - 3)].get(), fd);
  }
  ::posix_spawn_file_actions_addclosefrom_np(&actions, first_free);
  ::posix_spawn_file_actions_addchdir_np(&actions, "/");

  // sigfillset leaves out libc's own two signals, which posix_spawn would then leave ignored in the child.
  sigset_t all;
  std::fill_n(reinterpret_cast<unsigned char*>(&all), sizeof all, 0xff);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &all);
  ::posix_spawnattr_setsigdefault(&attributes, &all);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);

  std::vector<char*> arguments;
  arguments.reserve(argv.size() + 1);
  for (const std::string& argument : argv) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, program != nullptr ? program : arguments[0], &actions, &attributes,
                                   arguments.data(), environment);
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0) return os_error("cannot start " + argv[0], error);
  Fd pidfd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  if (!pidfd) return os_error("cannot watch " + argv[0]);
  return Child(std::move(pidfd));
}

int Child::wait() {
  siginfo_t exit{};
  TEMP_FAILURE_RETRY(::waitid(P_PIDFD, static_cast<id_t>(pidfd_.get()), &exit, WEXITED));
  return exit.si_status;
}

}  // namespace entomb
