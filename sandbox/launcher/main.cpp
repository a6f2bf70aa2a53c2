// The keeper: the process that the supervisor executes. It stays in the host's namespaces with the supervisor's
// rights, starts the launcher as PID 1 of a namespace that holds every job, and cleans up when that has ended. So its
// exit proves that no job is left, and a killed supervisor still has its cgroups removed.

#include <grp.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sandbox/launcher/job_group.hpp"
#include "sandbox/launcher/launcher.hpp"

namespace entomb::launcher {
namespace {

// Root's launcher sees all of root's ids, so that it can reach a mount source under any user's private folder.
Try<> map_all_ids(pid_t launcher, const char* map) {
  ENTOMB_LET(const Fd own_map, open_file(Step::map_ids, AT_FDCWD, Text("/proc/self/", map).c_str(), O_RDONLY));
  // The kernel prints each line as "INSIDE OUTSIDE COUNT", in columns of ten.
  constexpr size_t line_size = 33;
  std::array<char, line_size * 120> lines;
  const ssize_t size = ::read(own_map.get(), lines.data(), lines.size());
  ENTOMB_TRY(check(Step::map_ids, size));
  for (size_t at = 0; at + line_size <= static_cast<size_t>(size); at += line_size) {
    std::memcpy(&lines[at + 11], &lines[at], 10);
  }
  return write_file(Step::map_ids, AT_FDCWD, Text("/proc/", static_cast<uint64_t>(launcher), "/", map).c_str(),
                    {lines.data(), static_cast<size_t>(size)});
}

Try<> keep_launcher(const Host& host) {
  const bool privileged = host.hello.privileged;
  if (privileged && ::getgroups(0, nullptr) > 0) ENTOMB_TRY(check(Step::map_ids, ::setgroups(0, nullptr)));
  ENTOMB_LET(const Fd cgroup, make_launcher_group(host));
  std::array<int, 2> ends{};
  ENTOMB_TRY(check(Step::resources, ::pipe2(ends.data(), O_CLOEXEC)));
  Fd mapped(ends[0]);
  Fd tell_mapped(ends[1]);

  const pid_t launcher = fork_with(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWUTS, cgroup.get());
  ENTOMB_TRY(check(Step::user_namespace, launcher));
  if (launcher == 0) {
    tell_mapped.reset();
    char byte = 0;
    if (privileged && ::read(mapped.get(), &byte, 1) != 1) ::_exit(1);
    mapped.reset();
    if (const auto served = serve_orders(host); !served) report_failure(wire::launcher_socket, served.error());
    ::_exit(0);
  }

  const auto map = [&]() -> Try<> {
    ENTOMB_TRY(map_all_ids(launcher, "uid_map"));
    ENTOMB_TRY(map_all_ids(launcher, "gid_map"));
    return write_text(Step::map_ids, tell_mapped.get(), "m");
  };
  const Try<> outcome = privileged ? map() : success();
  tell_mapped.reset();
  ::waitpid(launcher, nullptr, 0);
  return outcome;
}

// Signals stay blocked, as the supervisor left them, so only SIGKILL stops the clean-up.
int keep() {
  ::close(wire::launcher_image);
  ::prctl(PR_SET_NAME, "entomb-keeper");
  Host host;
  if (receive_message(wire::launcher_socket, &host.hello, sizeof host.hello, host.cgroups) != sizeof host.hello) {
    return 1;
  }
  if (const auto kept = keep_launcher(host); !kept) report_failure(wire::launcher_socket, kept.error());
  remove_all_groups(host);
  return 0;
}

}  // namespace
}  // namespace entomb::launcher

int main() { return entomb::launcher::keep(); }
