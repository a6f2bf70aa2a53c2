#include "sandbox/runner/runner.hpp"

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstdlib>

#include "filters.hpp"
#include "sandbox/runner/missing_path.hpp"
#include "sandbox/runner/staging.hpp"

namespace entomb::launcher {
namespace {

struct Command {
  const char* folder;
  const char* search_path;
  char** arguments;
  char** variables;
};

// Puts one end of a new pipe at `target` and returns the other. Made here, the pipe belongs to the job's user.
Try<Fd> make_pipe(int target) {
  std::array<int, 2> ends{};
  ENTOMB_TRY(check(Step::resources, ::pipe2(ends.data(), O_CLOEXEC)));
  Fd reader(ends[0]);
  const Fd writer(ends[1]);
  ENTOMB_TRY(check(Step::resources, ::dup2(target == STDIN_FILENO ? reader.get() : writer.get(), target)));
  // The supervisor's end of stdin is also a reader, so writing to it never raises SIGPIPE.
  if (target == STDIN_FILENO) return open_file(Step::resources, AT_FDCWD, "/proc/self/fd/0", O_RDWR | O_NONBLOCK);
  ::fcntl(reader.get(), F_SETPIPE_SZ, wire::first_pipe_size);
  ENTOMB_TRY(check(Step::resources, ::fcntl(reader.get(), F_SETFL, O_NONBLOCK)));
  return reader;
}

Try<Fd> make_stdin(bool piped) {
  if (piped) return make_pipe(STDIN_FILENO);
  // The inherited /dev/null is on the host's own, writable mount.
  ENTOMB_LET(const Fd nothing, open_file(Step::resources, AT_FDCWD, "/dev/null", O_RDONLY));
  ENTOMB_TRY(check(Step::resources, ::dup2(nothing.get(), STDIN_FILENO)));
  return Fd();
}

// When the whole host runs out of memory, a job should die, not the supervisor.
Try<> volunteer_for_oom() {
  ENTOMB_TRY(check(Step::privileges, ::prctl(PR_SET_DUMPABLE, 1)));
  const auto written = write_file(Step::limits, AT_FDCWD, "/proc/self/oom_score_adj", "1000");
  ENTOMB_TRY(check(Step::privileges, ::prctl(PR_SET_DUMPABLE, 0)));
  return written;
}

Try<> confine(bool pinned) {
  ENTOMB_TRY(check(Step::user_namespace, ::unshare(CLONE_NEWCGROUP)));
  ENTOMB_TRY(check(Step::resources, ::setsid()));
  ENTOMB_TRY(volunteer_for_oom());
  int capability = 0;
  while (::prctl(PR_CAPBSET_DROP, capability) == 0) ++capability;
  if (errno != EINVAL || capability <= CAP_CHECKPOINT_RESTORE) return Failure{Step::privileges, errno};
  // Staging writes into folders that an earlier input made read-only. The capability goes before exec.
  ENTOMB_TRY(set_capabilities(uint64_t{1} << CAP_DAC_OVERRIDE));
  ENTOMB_TRY(set_signal_mask({}));
  // The pinned filter must wait until the plan has named the cores.
  return pinned ? success() : load_filter(filters::job);
}

// Returns the socket that the plan will come on.
Try<Fd> report_ready(Parts& parts) {
  std::array<int, 2> ends{};
  ENTOMB_TRY(check(Step::resources, ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data())));
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  ENTOMB_LET(const Fd init, own(Step::resources, ::syscall(SYS_pidfd_open, 1, 0)));
  ENTOMB_LET(const Fd in, make_stdin(parts.order.piped_stdin));
  ENTOMB_LET(const Fd out, make_pipe(STDOUT_FILENO));
  ENTOMB_LET(const Fd err, make_pipe(STDERR_FILENO));
  const Fd proxy = std::move(parts.proxy);
  std::array fds{init.get(), theirs.get(), out.get(), err.get(), in.get(), proxy.get()};
  const std::span present(fds.begin(), std::remove(fds.begin(), fds.end(), -1));
  const wire::Report ready{.kind = wire::Report::Kind::ready};
  ENTOMB_TRY(check(Step::resources, send_message(parts.control, &ready, sizeof ready, present)));
  ::close(parts.control);
  return ours;
}

Try<> apply_limits(Parts& parts, const wire::Plan& plan) {
  ENTOMB_TRY(parts.group.set_limits(plan));
  parts.group.close_controls();
  const rlimit stack{plan.stack, plan.stack};
  ENTOMB_TRY(check(Step::stack, ::setrlimit(RLIMIT_STACK, &stack)));
  if (!parts.order.pinned) return success();
  // The kernel leaves out, in silence, any core that the supervisor's cpuset lacks.
  cpu_set_t granted;
  ENTOMB_TRY(check(Step::cores, ::sched_setaffinity(0, sizeof plan.cores, &plan.cores)));
  ENTOMB_TRY(check(Step::cores, ::sched_getaffinity(0, sizeof granted, &granted)));
  if (!CPU_EQUAL(&granted, &plan.cores)) return Failure{Step::cores, EINVAL};
  return load_filter(filters::pinned_job);
}

Try<Command> read_command(PlanStream& stream, const wire::Plan& plan) {
  const size_t pointers = size_t{plan.argument_count} + plan.variable_count + 2;
  void* const memory = ::mmap(nullptr, pointers * sizeof(char*) + plan.string_bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ENTOMB_TRY(check(Step::resources, memory == MAP_FAILED ? -1 : 0));
  auto* const table = static_cast<char**>(memory);
  auto* strings = reinterpret_cast<char*>(table + pointers);
  ENTOMB_TRY(stream.read(strings, plan.string_bytes));
  const auto next = [&] { return std::exchange(strings, strings + std::strlen(strings) + 1); };
  const Command command{next(), next(), table, table + plan.argument_count + 1};
  std::generate_n(command.arguments, plan.argument_count, next);
  std::generate_n(command.variables, plan.variable_count, next);
  return command;
}

Try<> note_usage(const JobGroup& group, Handover& handover) {
  rusage own_usage{};
  // This also brings the cgroup's count up to date.
  ENTOMB_TRY(check(Step::limits, ::getrusage(RUSAGE_SELF, &own_usage)));
  handover.user_ns = to_ns(own_usage.ru_utime);
  handover.system_ns = to_ns(own_usage.ru_stime);
  ENTOMB_LET(handover.cpu_ns, group.cpu_ns());
  handover.started_ns = now_ns();
  return success();
}

// Searches as execvpe does, but on the job's search path. `attempt` is given each place, and returns an errno.
template <class Attempt>
Failure search(const Command& command, const Attempt& attempt) {
  const char* const name = command.arguments[0];
  if (std::strchr(name, '/') != nullptr) return Failure{Step::exec, attempt(name)};
  Failure failure{Step::exec, ENOENT};
  std::array<char, PATH_MAX> path;
  const size_t name_size = std::strlen(name) + 1;
  for (const char* folder = command.search_path; folder != nullptr;) {
    const char* const end = ::strchrnul(folder, ':');
    if (static_cast<size_t>(end - folder) + 1 + name_size <= path.size()) {
      char* at = std::copy(folder, end, path.data());
      if (end != folder) *at++ = '/';
      std::copy_n(name, name_size, at);
      const int error = attempt(path.data());
      if (error != ENOENT && error != ENOTDIR) failure.error = error;
      if (failure.error != ENOENT && failure.error != EACCES) break;
    }
    folder = *end == ':' ? end + 1 : nullptr;
  }
  return failure;
}

// A file that is no program is never handed to a shell.
Try<> execute(const Command& command, wire::MissingPath& missing) {
  const Failure failure = search(command, [&](const char* path) {
    ::execve(path, command.arguments, command.variables);
    return errno;
  });
  if (failure.error != ENOENT) return failure;
  return search(command, [&](const char* path) {
    if (missing[0] == '\0') find_missing_path(path, missing);
    return ENOENT;
  });
}

}  // namespace

Try<> become_command(Parts& parts, Handover& handover, int init) {
  ENTOMB_TRY(parts.group.join());
  ENTOMB_TRY(confine(parts.order.pinned));
  if (char mounted = 0; ::read(init, &mounted, 1) != 1) return Failure{Step::root, EPIPE};
  ENTOMB_TRY(check(Step::workspace, ::chdir("/workspace")));
  ENTOMB_LET(const Fd socket, report_ready(parts));
  ENTOMB_TRY(parts.quotas.limit_process());
  PlanStream stream(socket.get());
  ENTOMB_TRY(stream.read(&handover.plan, sizeof handover.plan));
  ENTOMB_TRY(apply_limits(parts, handover.plan));
  ENTOMB_LET(const Command command, read_command(stream, handover.plan));
  ENTOMB_TRY(stage_inputs(stream));
  ENTOMB_TRY(set_umask(022));
  ENTOMB_TRY(set_capabilities(0));
  ENTOMB_TRY(check(Step::cwd, ::chdir(command.folder)));
  ENTOMB_TRY(note_usage(parts.group, handover));
  return execute(command, handover.missing_path);
}

}  // namespace entomb::launcher
