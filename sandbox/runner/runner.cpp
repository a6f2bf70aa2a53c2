#include "sandbox/runner/runner.hpp"

#include <linux/capability.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstdlib>

#include "filters.hpp"
#include "sandbox/runner/missing_path.hpp"
#include "sandbox/runner/streams.hpp"
#include "sandbox/runner/transfer.hpp"
#include "sandbox/runner/user.hpp"
#include "sandbox/system/cgroup_view.hpp"
#include "sandbox/wire/message.hpp"

namespace entomb::launcher {
namespace {

// Staging writes into folders that an earlier input has made read-only.
constexpr uint64_t for_staging = uint64_t{1} << CAP_DAC_OVERRIDE;

struct Program {
  const char* folder;
  const char* search_path;
  const char* user;
  char** arguments;
  char** variables;
};

Try<> ask_init(const Runner& runner, RunnerRequest request, std::span<const int> fds = {}) {
  return check(Step::resources, send_message(runner.init, &request, sizeof request, fds));
}

Try<> await_mounts(const Runner& runner) {
  if (char done = 0; ::read(runner.init, &done, 1) != 1) return Failure{Step::root, EPIPE};
  if (runner.handover.failure.step != Step::none) return runner.handover.failure;
  return success();
}

Try<> confine(const Runner& runner) {
  const bool is_main = runner.command == wire::main_command;
  ENTOMB_TRY(is_main ? make_cgroup_view(runner.hierarchies, runner.order, !runner.is_first)
                     : enter_cgroup_view(runner.order));
  ENTOMB_TRY(check(Step::resources, ::setsid()));
  // Another user keeps its capabilities until the command has said who it is.
  if (runner.order.users.is_job()) ENTOMB_TRY(set_capabilities(for_staging));
  if (!runner.order.users.may_gain()) ENTOMB_TRY(forbid_new_privileges());
  ENTOMB_TRY(set_signal_mask({}));
  if (runner.order.is_on_watched_disk) ENTOMB_TRY(load_filter(filters::on_watched_disk));
  if (runner.order.explained) {
    ENTOMB_LET(const Fd listener, load_notifying_filter(filters::explained_job));
    return ask_init(runner, RunnerRequest::watch_calls, std::array{listener.get()});
  }
  // The pinned filter must wait until the command has named the cores.
  return runner.order.pinned ? success() : load_filter(filters::job);
}

// Init's other fds lead to cgroups, to mount sources and to other commands. Through /proc/self/fd, a path that the job
// has chosen could reach them.
Try<> close_fds_of_init(const Runner& runner) {
  const auto [memory, swap, oom_group, pids, cpu] = runner.group.runner_fds();
  const std::array own{memory, swap, oom_group, pids, cpu, runner.control, runner.init, runner.stdin_file};
  std::array<int, std::tuple_size_v<decltype(own)> + wire::network_socket_count> keep{};
  std::ranges::transform(runner.sockets, std::ranges::copy(own, keep.begin()).out, &Fd::get);
  return close_all_but(keep);
}

// Returns the socket that the command will come on.
Try<Fd> report_ready(Runner& runner) {
  std::array<int, 2> ends{};
  ENTOMB_TRY(check(Step::resources, ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data())));
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  ENTOMB_LET(const Fd init, runner.is_first ? own(Step::resources, ::syscall(SYS_pidfd_open, 1, 0)) : Fd());
  ENTOMB_LET(const Fd in, runner.order.piped_stdin ? make_pipe(STDIN_FILENO) : Fd());
  if (!in) ENTOMB_TRY(connect_to_nothing(STDIN_FILENO));
  ENTOMB_LET(const Fd out, make_pipe(STDOUT_FILENO));
  ENTOMB_LET(const Fd err, make_pipe(STDERR_FILENO));
  // So that any user can open /dev/stdout. Only one who could trace the process can reach its pipes in /proc.
  if (runner.order.users.has_range) {
    for (const Fd* pipe : {&in, &out, &err}) {
      if (*pipe) ENTOMB_TRY(check(Step::resources, ::fchmod(pipe->get(), 0666)));
    }
  }
  const NetworkSockets sockets = std::move(runner.sockets);
  const std::array own{init.get(), theirs.get(), out.get(), err.get(), in.get()};
  std::array<int, std::tuple_size_v<decltype(own)> + wire::network_socket_count> fds{};
  std::ranges::transform(sockets, std::ranges::copy(own, fds.begin()).out, &Fd::get);
  const std::span present(fds.begin(), std::remove(fds.begin(), fds.end(), -1));
  const wire::Report ready{
      .kind = wire::Report::Kind::ready, .command = runner.command, .failure = runner.why_not_intercepted};
  ENTOMB_TRY(check(Step::resources, send_message(runner.control, &ready, sizeof ready, present)));
  ::close(runner.control);
  return ours;
}

Try<> apply_limits(Runner& runner, const wire::CommandSpec& spec) {
  const bool has_own_caps = runner.command == wire::main_command && spec.workspace != runner.order.workspace;
  if (has_own_caps) ENTOMB_TRY(ask_init(runner, RunnerRequest::cap_workspace));
  ENTOMB_TRY(runner.group.set_limits(cgroup_limits_of(spec)));
  if (spec.outlives_oom_kill) ENTOMB_TRY(runner.group.kill_singly_on_oom());
  runner.group.close_controls();
  if (has_own_caps) ENTOMB_TRY(await_mounts(runner));
  rlimit stack{};
  ENTOMB_TRY(check(Step::stack, ::getrlimit(RLIMIT_STACK, &stack)));
  if (spec.hard_stack != 0) stack.rlim_max = spec.hard_stack;
  stack.rlim_cur = std::min<rlim_t>(spec.stack, stack.rlim_max);
  ENTOMB_TRY(check(Step::stack, ::setrlimit(RLIMIT_STACK, &stack)));
  if (!runner.order.pinned) return success();
  // The kernel leaves out, in silence, any core that the supervisor's cpuset lacks.
  cpu_set_t granted;
  ENTOMB_TRY(check(Step::cores, ::sched_setaffinity(0, sizeof spec.cores, &spec.cores)));
  ENTOMB_TRY(check(Step::cores, ::sched_getaffinity(0, sizeof granted, &granted)));
  if (!CPU_EQUAL(&granted, &spec.cores)) return Failure{Step::cores, EINVAL};
  runner.handover.is_pinned = true;
  return runner.order.explained ? success() : load_filter(filters::pinned_job);
}

Try<Program> read_program(RunnerStream& stream, const wire::CommandSpec& spec) {
  constexpr size_t of_account = 2;  // HOME and USER.
  const size_t pointers = size_t{spec.argument_count} + 1 + spec.variable_count + of_account + 1;
  void* const memory = ::mmap(nullptr, pointers * sizeof(char*) + spec.string_bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ENTOMB_TRY(check(Step::resources, memory == MAP_FAILED ? -1 : 0));
  auto* const table = static_cast<char**>(memory);
  auto* strings = reinterpret_cast<char*>(table + pointers);
  ENTOMB_TRY(stream.read(strings, spec.string_bytes));
  const auto next = [&] { return std::exchange(strings, strings + std::strlen(strings) + 1); };
  const Program program{next(), next(), next(), table, table + spec.argument_count + 1};
  std::generate_n(program.arguments, spec.argument_count, next);
  std::generate_n(program.variables, spec.variable_count, next);
  return program;
}

Try<> note_usage(const Cgroup& group, Handover& handover) {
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
Failure search(const Program& program, const Attempt& attempt) {
  const char* const name = program.arguments[0];
  if (std::strchr(name, '/') != nullptr) return Failure{Step::exec, attempt(name)};
  Failure failure{Step::exec, ENOENT};
  std::array<char, PATH_MAX> path;
  const size_t name_size = std::strlen(name) + 1;
  for (const char* folder = program.search_path; folder != nullptr;) {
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
Try<> execute_program(const Program& program, wire::FailedPath& missing) {
  const Failure failure = search(program, [&](const char* path) {
    ::execve(path, program.arguments, program.variables);
    return errno;
  });
  if (failure.error != ENOENT) return failure;
  return search(program, [&](const char* path) {
    if (missing[0] == '\0') find_missing_path(path, missing);
    return ENOENT;
  });
}

Try<> execute_passed_program(const Fd& file, const Program& program) {
  return check(Step::exec,
               ::syscall(SYS_execveat, file.get(), "", program.arguments, program.variables, AT_EMPTY_PATH));
}

// Has the program stop at its first instruction, where init leads it into the dump. The dump's own code closes both
// fds before any of the job's runs.
Try<> prepare_warm_start(Runner& runner, const Fd& dump) {
  constexpr int lowest_fd = 5;  // That code moves them to 3 and 4.
  ENTOMB_LET(Fd file, own(Step::warm, ::fcntl(dump.get(), F_DUPFD, lowest_fd)));
  ENTOMB_LET(const Fd counter, own(Step::warm, ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)));
  ENTOMB_LET(Fd note, own(Step::warm, ::fcntl(counter.get(), F_DUPFD, lowest_fd)));
  ENTOMB_TRY(ask_init(runner, RunnerRequest::take_note, std::array{note.get()}));
  if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0) {
    runner.handover.dump = {file.release(), note.release(), true};
  } else {
    runner.handover.cold_start = wire::ColdStart::untraceable;
  }
  return success();
}

Try<> arrange_streams(const Runner& runner, RunnerStream& stream) {
  const wire::CommandSpec& spec = runner.handover.spec;
  if (runner.order.piped_stdin && spec.standard_input == wire::Stdin::none)
    ENTOMB_TRY(connect_to_nothing(STDIN_FILENO));
  if (spec.terminal_rows != 0) {
    ENTOMB_LET(const Terminal terminal, make_terminal(spec.terminal_rows, spec.terminal_columns));
    ENTOMB_TRY(ask_init(runner, RunnerRequest::take_terminal, std::array{terminal.master.get(), terminal.slave.get()}));
  }
  if (spec.stdout_to_null) ENTOMB_TRY(connect_to_nothing(STDOUT_FILENO));
  if (spec.stderr_to_null) ENTOMB_TRY(connect_to_nothing(STDERR_FILENO));
  return spec.has_partner ? join_partner(stream) : success();
}

Try<> write_given_files(const Runner& runner, RunnerStream& stream) {
  const wire::CommandSpec& spec = runner.handover.spec;
  GivenLog given(spec.notes_given ? stream.take_fd() : Fd());
  ENTOMB_TRY(runner.command == wire::main_command ? given.begin(runner.order) : given.resume());
  ENTOMB_TRY(stage_inputs(stream, given));
  return spec.action == wire::CommandSpec::Action::put ? put_pieces(stream, spec, given) : success();
}

// Returns the capabilities that the command is to have. Until then the runner has those, and what staging needs.
Try<uint64_t> take_on_user(const Runner& runner, const Program& program) {
  const wire::Users& users = runner.order.users;
  if (users.is_job()) return uint64_t{0};
  ENTOMB_LET(const uid_t uid, become_user(program.user, users, runner.handover.spec, program.variables));
  const uint64_t own = uid == 0 && users.is_machine() ? machine_capabilities : 0;
  // Where other users have files too, a put has only the rights of its own.
  const bool may_override = runner.command == wire::main_command || !users.has_range;
  ENTOMB_TRY(set_capabilities(own | (may_override ? for_staging : 0)));
  return own;
}

// Returns the socket on which the command is about to come.
Try<Fd> get_ready(Runner& runner) {
  ENTOMB_TRY(runner.group.join());
  ENTOMB_TRY(close_fds_of_init(runner));
  ::prctl(PR_SET_NAME, "entomb-runner");
  ENTOMB_TRY(confine(runner));
  ENTOMB_TRY(await_mounts(runner));
  ENTOMB_TRY(check_cgroup_view(runner.order, runner.own_device));
  // Only the main command has inputs. By the time of any other, a writable root may have no workspace.
  const bool has_inputs = runner.command == wire::main_command && !runner.order.is_bare;
  ENTOMB_TRY(check(Step::workspace, ::chdir(has_inputs ? "/workspace" : "/")));
  ENTOMB_LET(Fd socket, report_ready(runner));
  ENTOMB_TRY(runner.quotas.limit_process());
  return socket;
}

// For the action `execute`, this returns only on failure.
Try<> follow_spec(Runner& runner) {
  using enum wire::CommandSpec::Action;
  Handover& handover = runner.handover;
  const wire::CommandSpec& spec = handover.spec;
  ENTOMB_LET(const Fd socket, get_ready(runner));
  RunnerStream stream(socket.get());
  ENTOMB_TRY(stream.read(&handover.spec, sizeof handover.spec));
  handover.took_spec = true;
  ENTOMB_TRY(apply_limits(runner, spec));
  ENTOMB_LET(const Program program, read_program(stream, spec));
  if (spec.standard_input == wire::Stdin::file) ENTOMB_TRY(stage_stdin(stream, runner.stdin_file, spec.stdin_bytes));
  ENTOMB_LET(const uint64_t capabilities, take_on_user(runner, program));
  ENTOMB_TRY(write_given_files(runner, stream));
  ENTOMB_TRY(set_umask(022));
  ENTOMB_TRY(set_capabilities(capabilities));
  if (runner.order.users.pretends) ENTOMB_TRY(load_filter(filters::pretending));
  if (spec.action == execute) {
    ENTOMB_TRY(check(Step::cwd, ::chdir(program.folder)));
    ENTOMB_TRY(arrange_streams(runner, stream));
    if (spec.is_warm) ENTOMB_TRY(prepare_warm_start(runner, stream.take_fd()));
  }
  ENTOMB_TRY(note_usage(runner.group, handover));
  if (spec.action == get) return print_pieces(program.arguments[0], spec, handover.failed_path);
  if (spec.brings_program) return execute_passed_program(stream.take_fd(), program);
  return spec.action == execute ? execute_program(program, handover.failed_path) : success();
}

}  // namespace

void become_runner(Runner& runner) {
  const Try<> outcome = follow_spec(runner);
  if (!outcome) runner.handover.failure = outcome.error();
  ::_exit(outcome ? 0 : 1);
}

}  // namespace entomb::launcher
