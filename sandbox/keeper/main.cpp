// The keeper: the process that the supervisor executes. It stays in the host's namespaces with the supervisor's
// rights, starts the launcher as PID 1 of a namespace that holds every job, and cleans up when that has ended. So its
// exit proves that no job is left, and a killed supervisor still has its cgroups removed. It also sweeps up after
// keepers that were killed.

#include <grp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "sandbox/keeper/watch_calls.hpp"
#include "sandbox/launcher/groups.hpp"
#include "sandbox/launcher/launcher.hpp"
#include "sandbox/system/cgroup_removal.hpp"

namespace entomb::launcher {
namespace {

// The launcher sees all the ids that the keeper does: an ordinary user's range, or all of root's, so that it can reach
// a mount source under any user's private folder.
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

// The supervisor makes the cgroup folders while the launcher starts.
Try<> brief_launcher(Host& host, pid_t launcher, const Fd& channel) {
  if (host.is_mapped_by_keeper()) {
    ENTOMB_TRY(map_all_ids(launcher, "uid_map"));
    ENTOMB_TRY(map_all_ids(launcher, "gid_map"));
    ENTOMB_TRY(check(Step::map_ids, send_message(channel.get(), "m", 1)));
  }
  if (!host.receive_cgroups(wire::launcher_socket)) return success();
  // To start a runner in its group, init must be able to write cgroup.procs of the folder above both.
  if (host.identity.privileged && host.hierarchies.unified && host.cgroups.size() > 0)
    ENTOMB_TRY(check(Step::cgroup,
                     ::fchownat(host.cgroups[0].get(), "cgroup.procs", host.identity.uid, host.identity.gid, 0)));
  std::array<int, wire::max_hierarchies> folders{};
  for (size_t i = 0; i < host.cgroups.size(); ++i) folders[i] = host.cgroups[i].get();
  const ssize_t sent = send_message(channel.get(), &host.hierarchies, sizeof host.hierarchies,
                                    std::span(folders).first(host.cgroups.size()));
  // A launcher that has gone has reported its own failure.
  return errno == EPIPE || errno == ECONNRESET ? success() : check(Step::cgroup, sent);
}

// The first sandbox needs the cores more than the sweep does. The launcher hangs up once it has built that.
void sweep_after_first_order(const Host& host, Fd channel) {
  ::shutdown(channel.get(), SHUT_WR);
  char nothing = 0;
  ::recv(channel.get(), &nothing, 1, 0);
  for (size_t i = 0; i < host.cgroups.size(); ++i) {
    sweep_cgroups(cgroup_above(host.cgroups[i].get()).get(), host.hierarchies.folder_name.data());
  }
}

// Each init closes these too. That way it takes two faults for a job to get one.
Try<> hide_inherited_fds() {
  for (const int fd : {wire::launcher_socket, wire::state_lock}) {
    if (::fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 && errno != EBADF) return Failure{Step::resources, errno};
  }
  return success();
}

Try<> keep_launcher(Host& host, Fd range) {
  ENTOMB_TRY(try_watch_calls());
  ENTOMB_TRY(hide_inherited_fds());
  if (range) ENTOMB_TRY(check(Step::map_ids, ::setns(std::exchange(range, {}).get(), CLONE_NEWUSER)));
  if (host.identity.privileged && ::getgroups(0, nullptr) != 0)
    ENTOMB_TRY(check(Step::map_ids, ::setgroups(0, nullptr)));
  std::array<int, 2> ends{};
  ENTOMB_TRY(check(Step::resources, ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data())));
  Fd to_keeper(ends[0]);
  Fd to_launcher(ends[1]);

  const pid_t launcher = fork_with(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWUTS);
  ENTOMB_TRY(check(Step::user_namespace, launcher));
  if (launcher == 0) {
    to_launcher.reset();
    const auto served = serve_orders(host, std::move(to_keeper));
    if (!served) report_failure(wire::launcher_socket, served.error());
    // If a seccomp profile refuses this, _exit() would end only this thread, and leave the assistant waiting for ever.
    ::syscall(SYS_exit_group, 0);
    __builtin_trap();
  }
  to_keeper.reset();
  const Try<> outcome = brief_launcher(host, launcher, to_launcher);
  sweep_after_first_order(host, std::move(to_launcher));

  // Once the supervisor has left, the empty groups can go while the launcher is still exiting.
  const Fd exit(static_cast<int>(::syscall(SYS_pidfd_open, launcher, 0)));
  std::array<pollfd, 2> endings{{{exit.get(), POLLIN, 0}, {wire::launcher_socket, POLLRDHUP, 0}}};
  if (exit && ::poll(endings.data(), endings.size(), -1) > 0) remove_all_groups(host, 1);
  ::waitpid(launcher, nullptr, 0);
  return outcome;
}

// Jobs can keep fds in flight up to half of the hard limit, and a sender whose soft limit is below that is refused.
void raise_open_files() {
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) < 0) return;
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

// Signals stay blocked, as the supervisor left them, so only SIGKILL stops the clean-up.
int keep() {
  ::close(wire::launcher_binary);
  raise_open_files();
  ::prctl(PR_SET_NAME, "entomb-keeper");
  Host host;
  PassedFds range;
  if (receive_message(wire::launcher_socket, &host.identity, sizeof host.identity, range) != sizeof host.identity)
    return 1;
  if (const auto kept = keep_launcher(host, std::move(range[0])); !kept) {
    report_failure(wire::launcher_socket, kept.error());
    if (host.hierarchies.folder_name[0] == '\0') host.receive_cgroups(wire::launcher_socket);
  }
  remove_all_groups(host, 1000);  // A process that has been reaped can stay in its v2 group for a moment longer.
  return 0;
}

}  // namespace
}  // namespace entomb::launcher

int main() { return entomb::launcher::keep(); }
