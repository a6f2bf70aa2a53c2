#include "sandbox/init/command.hpp"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <bit>
#include <csignal>

#include "sandbox/init/dump_entry.hpp"
#include "sandbox/init/hand_over.hpp"
#include "sandbox/init/witness/attempts.hpp"
#include "sandbox/init/witness/witness.hpp"
#include "sandbox/wire/message.hpp"

namespace entomb::launcher {
namespace {

using Action = wire::CommandSpec::Action;
using ReportKind = wire::Report::Kind;

// Init's time counts against no limit, so it must not read as fast as a background process can print.
constexpr int64_t drain_pause = 5 * millisecond;
// A tracer can keep a process that was killed from being reaped, though that will never run again.
constexpr int64_t longest_death = 2 * second;
// How long an empty group that can serve again waits for that.
constexpr int64_t wait_for_next_command = 100 * millisecond;

void drain_some(Fd& pipe) {
  std::array<char, 32768> bytes;
  const ssize_t count = ::read(pipe.get(), bytes.data(), bytes.size());
  if (count == 0 || (count < 0 && errno != EAGAIN)) pipe.reset();
}

}  // namespace

Command::Command(Sandbox& sandbox, uint32_t number, Cgroup group, Handover& handover)
    : sandbox_(sandbox), number_(number), group_(std::move(group)), handover_(handover) {}

Command::Command(Sandbox& sandbox, uint32_t number, OwnGroup group, Handover& handover)
    : Command(sandbox, number, std::move(group.files), handover) {
  group_name_ = group.name;
  kept_group_ = std::move(group.kept);
}

void Command::enter(Phase next) {
  require(next > phase_);
  phase_ = next;
  if (next == Phase::closed || next == Phase::exited) ended_ns_ = now_ns();
}

void Command::close_if_open() {
  if (is_open()) enter(Phase::closed);
}

Try<> Command::fork_runner() {
  ENTOMB_LET(earlier_ooms_, sandbox_.cgroups.count_own_ooms(group_));
  std::array<int, 2> ends{};
  ENTOMB_TRY(check(Step::resources, ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data())));
  before_exec_.reset(ends[0]);
  const Fd runners_end(ends[1]);
  ENTOMB_LET(stdin_file_, own(Step::resources, ::memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING)));
  Runner runner{sandbox_.order,
                sandbox_.cgroups.hierarchies(),
                number_,
                sandbox_.control,
                runners_end.get(),
                stdin_file_.get(),
                std::move(sandbox_.sockets),
                std::exchange(sandbox_.why_not_intercepted, {}),
                sandbox_.quotas,
                group_,
                handover_,
                is_main() && !sandbox_.is_renewed,
                sandbox_.own_device};
  ENTOMB_LET(process_, group_.fork_runner());
  if (process_ == 0) become_runner(runner);
  if (is_main() && !sandbox_.order.resident) give_up_reuse();
  return success();
}

void Command::give_up_reuse() {
  group_.close_entrances();
  group_.close_controls();
  kept_group_ = {};
}

// A runner that is dead already is reported when it is reaped.
Try<> Command::let_runner_go_on() {
  const ssize_t sent = ::send(before_exec_.get(), "m", 1, MSG_NOSIGNAL);
  return sent < 0 && errno == EPIPE ? success() : check(Step::resources, sent);
}

void Command::ask_for_events(Events events, int64_t now) const {
  const auto ask = [&](Event event, int fd) { events[event] = {fd, POLLIN, 0}; };
  const bool is_paused = now < drain_at_;
  ask(runner_socket, before_exec_.get());
  ask(oom_alarm, group_.oom_alarm());
  ask(drained_out, is_paused ? -1 : drained_[0].get());
  ask(drained_err, is_paused ? -1 : drained_[1].get());
  ask(call_listener, listener_.get());
  ask(resolver, is_witnessed() ? sandbox_.resolver.get() : -1);
}

Try<> Command::take_events(Events events) {
  if (events[runner_socket].revents != 0) ENTOMB_TRY(hear_runner());
  if (events[oom_alarm].revents != 0) {
    ENTOMB_TRY(group_.oom_count());
    if (answers_for_memory()) oom_expected_until_ = now_ns() + second;
  }
  for (size_t i = 0; i < drained_.size(); ++i) {
    if (events[drained_out + i].revents == 0) continue;
    drain_some(drained_[i]);
    drain_at_ = now_ns() + drain_pause;
  }
  if ((events[call_listener].revents & POLLIN) != 0)
    answer_call(listener_, {handover_.is_pinned, !sandbox_.order.users.is_job()},
                is_witnessed() && !has_reported() ? &clues_ : nullptr);
  // The listener hangs up when no process has its filter any more.
  if ((events[call_listener].revents & POLLHUP) != 0) listener_.reset();
  if (events[resolver].revents != 0) refuse_lookup(sandbox_.resolver, clues_);
  return success();
}

Try<> Command::hear_runner() {
  PassedFds fds;
  RunnerRequest request{};
  if (receive_message(before_exec_.get(), &request, sizeof request, fds) != sizeof request) {
    before_exec_.reset();
    return handover_.spec.action == Action::open ? success() : note_start();
  }
  if (request == RunnerRequest::take_terminal) {
    terminal_ = std::move(fds[1]);
    return send({.kind = ReportKind::terminal}, std::array{fds[0].get()});
  }
  if (request != RunnerRequest::cap_workspace) {
    (request == RunnerRequest::watch_calls ? listener_ : warm_note_) = std::move(fds[0]);
    return success();
  }
  const Try<> capped = sandbox_.mounts.set_workspace_caps(handover_.spec.workspace);
  if (!capped) handover_.failure = capped.error();
  return let_runner_go_on();
}

Try<> Command::note_start() {
  if (!has_started()) return success();
  const wire::CommandSpec& spec = handover_.spec;
  if (spec.cpu_ns > 0 && group_.counts_cpu()) check_cpu_at_ = 0;
  backstop_ = handover_.started_ns + spec.wall_ns + spec.grace_ns + second / 2;
  ENTOMB_LET(earlier_refused_forks_, sandbox_.cgroups.forks_refused_by_sandbox());
  const wire::Report started{.kind = ReportKind::started, .started_ns = handover_.started_ns};
  if (!is_main() || !sandbox_.order.is_on_watched_disk) return send(started);
  ENTOMB_LET(const auto watched, open_for_watching(sandbox_));
  return send(started, std::array{watched[0].get(), watched[1].get()});
}

// A tracee gets SIGTRAP from exec. No process of the job is there yet to send another.
void Command::lead_into_dump(int signal) {
  if (signal != SIGTRAP) return void(::ptrace(PTRACE_CONT, process_, nullptr, static_cast<long>(signal)));
  handover_.dump.awaits_entry = false;
  const Try<> entered = enter_dump(process_, handover_.dump);
  if (entered || entered.error().error == ESRCH) return;  // ESRCH means that it has been killed.
  handover_.failure = entered.error();
  ::kill(process_, SIGKILL);
}

wire::ColdStart Command::cold_start() const {
  eventfd_t noted = 0;
  if (!warm_note_ || ::eventfd_read(warm_note_.get(), &noted) < 0) return handover_.cold_start;
  return static_cast<wire::ColdStart>(std::min(noted, static_cast<eventfd_t>(wire::ColdStart::shadowed)));
}

// The supervisor may be blocked in writing to the runner, and the command's deadline has not begun.
void Command::note_suspension(pid_t process) const {
  char nothing = 0;
  const bool is_runner =
      process == process_ && before_exec_ && ::recv(before_exec_.get(), &nothing, 1, MSG_DONTWAIT | MSG_PEEK) != 0;
  if (is_runner && !is_main()) ::kill(process, SIGKILL);
}

Try<> Command::note_death(pid_t process, int status, const rusage& usage) {
  if (is_main() || process == process_) {
    user_ns_ += to_ns(usage.ru_utime);
    system_ns_ += to_ns(usage.ru_stime);
    largest_process_ = std::max(largest_process_, static_cast<uint64_t>(usage.ru_maxrss) * 1024);
    disk_reads_ += static_cast<uint64_t>(usage.ru_inblock);
  }
  if (process != process_) return success();
  process_ = 0;
  const bool start_was_noted = !std::exchange(before_exec_, {});
  if (handover_.spec.action == Action::open && status == 0 && report_.unprompted) {
    enter(Phase::open);
    oom_expected_until_ = 0;
    ENTOMB_TRY(sandbox_.cgroups.begin_nesting(handover_.spec.pids));
    return note_start();
  }
  if (!start_was_noted) ENTOMB_TRY(note_start());
  report_.status = status;
  enter(Phase::exited);
  return success();
}

Try<> Command::signal(int signal) const {
  return is_main() ? sandbox_.pids.signal_all(signal) : sandbox_.cgroups.signal_child(group_name_, signal);
}

void Command::note_sandbox_stop() {
  if (!has_exited()) report_.unprompted = false;
  stop_ = std::max(stop_, Stop::terminated);
}

Try<> Command::stop(int with) {
  if (has_reported()) return success();  // The instruction crossed the report, and what is left is in the background.
  note_sandbox_stop();
  if (with == SIGKILL) return kill();
  close_if_open();
  // Only stopped processes need SIGCONT, so it waits to see if any is left.
  resume_at_ = now_ns() + std::min(handover_.spec.grace_ns / 4, second / 4);
  return signal(SIGTERM);
}

Try<> Command::kill() {
  close_if_open();
  if (was_killed() || phase_ == Phase::empty) return success();
  // Killing a further command refuses its forks, which is no limit of its own.
  if (!is_main()) ENTOMB_TRY(count_refused_forks());
  stop_ = Stop::killed;
  if (!is_main()) settle_at_ = now_ns() + millisecond;
  presumed_dead_at_ = now_ns() + longest_death;
  return signal(SIGKILL);
}

void Command::drain_output(Fd out, Fd err) { drained_ = {std::move(out), std::move(err)}; }

int64_t Command::next_check(int64_t now) const {
  if (phase_ == Phase::empty) return settle_at_;
  return std::min({check_cpu_at_, resume_at_, backstop_, settle_at_,
                   now < oom_expected_until_ ? now + millisecond : never, now < drain_at_ ? drain_at_ : never});
}

Try<> Command::check_limits() {
  if (phase_ == Phase::empty) return success();
  const int64_t now = now_ns();
  if (now >= check_cpu_at_) ENTOMB_TRY(check_cpu(now));
  if (now >= resume_at_) {
    resume_at_ = never;
    ENTOMB_TRY(signal(SIGCONT));
  }
  if (now < oom_expected_until_) ENTOMB_TRY(check_memory());
  if (now < backstop_) return success();
  backstop_ = never;
  return kill();
}

Try<int64_t> Command::cpu_used() const {
  ENTOMB_LET(const int64_t total, group_.cpu_ns());
  return std::max<int64_t>(total - handover_.cpu_ns, 0);
}

Try<> Command::check_cpu(int64_t now) {
  ENTOMB_LET(const int64_t used, cpu_used());
  // The soonest that the rest could be spent is with every core busy.
  const int64_t left = handover_.spec.cpu_ns - used;
  const int64_t pause = std::max(left / handover_.spec.host_cores, millisecond);
  // Waking an idle core costs more than the check, so idle jobs round their times down, and wake in groups.
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(pause / 16)));
  check_cpu_at_ = left < 0 ? never : (now + pause) / step * step;
  if (left >= 0) return success();
  if (has_reported() && !was_killed()) ENTOMB_TRY(send({.kind = ReportKind::killed_in_background, .over_cpu = true}));
  return kill();
}

Try<> Command::check_memory() {
  const uint64_t earlier_kills = oom_kills_;
  ENTOMB_LET(oom_kills_, group_.oom_kills());
  if (was_killed() || oom_kills_ == earlier_kills) return success();
  // Background processes have no verdict to share, and may be a server whose child was the victim. So the rest go on.
  if (has_reported()) return send({.kind = ReportKind::killed_in_background, .out_of_memory = true});
  return handover_.spec.outlives_oom_kill ? success() : kill();
}

Try<bool> Command::settle() {
  require(!is_main());
  if (phase_ != Phase::empty) {
    settle_at_ = never;
    ENTOMB_TRY(settle_processes());
    return false;
  }
  if (now_ns() < settle_at_) return false;
  give_up_reuse();
  if (!sandbox_.cgroups.remove_child(group_name_)) {
    settle_at_ = now_ns() + 10 * millisecond;
    return false;
  }
  if (report_.lingers) ENTOMB_TRY(send({.kind = ReportKind::background_gone}));
  return true;
}

std::optional<Command::OwnGroup> Command::pass_group_on() {
  if (phase_ != Phase::empty || !group_.can_be_entered()) return std::nullopt;
  const Try<bool> is_ready = sandbox_.cgroups.pass_child_on(group_name_, group_, kept_group_);
  if (is_ready && is_ready.value() && group_.set_likely_limits(cgroup_limits_of(handover_.spec)))
    return OwnGroup{group_name_, std::move(group_), std::move(kept_group_)};
  give_up_reuse();
  return std::nullopt;
}

Try<> Command::settle_processes() {
  ENTOMB_TRY(check_memory());
  const bool is_presumed_dead = now_ns() >= presumed_dead_at_;
  if (is_presumed_dead && !has_exited()) ENTOMB_TRY(note_death(process_, SIGKILL, {}));
  if (!has_exited() && !was_killed()) return success();

  ENTOMB_LET(const uint64_t processes, sandbox_.cgroups.count_processes(group_name_));
  if (phase_ == Phase::exited && (processes == 0 || !is_being_stopped() || is_presumed_dead)) {
    report_.lingers = processes > 0 && !is_being_stopped();
    backstop_ = never;
    if (report_.lingers) ENTOMB_TRY(sandbox_.cgroups.kill_singly_on_oom(group_name_));
    ENTOMB_TRY(report_end());
    // Killing a command closes its group to forks, and the count of refused forks cannot be reset.
    if (!has_started() || is_being_stopped() || report_.lingers || report_.pids_hit) give_up_reuse();
  }
  if (has_reported() && processes == 0) {
    enter(Phase::empty);
    // Removing the cgroups at once would compete with the delivery of the result.
    settle_at_ = now_ns() + (group_.can_be_entered() ? wait_for_next_command : millisecond);
    return success();
  }
  if (was_killed() && processes > 0) ENTOMB_TRY(signal(SIGKILL));
  // Init hears only of its own children's deaths, and the last process to go may be another's.
  if (is_being_stopped()) settle_at_ = now_ns() + (is_presumed_dead ? second : 10 * millisecond);
  return success();
}

Try<> Command::count_refused_forks() {
  ENTOMB_LET(const uint64_t own, group_.refused_forks());
  ENTOMB_LET(const uint64_t by_sandbox, sandbox_.cgroups.forks_refused_by_sandbox());
  report_.pids_hit = own > 0 || (has_started() && by_sandbox > earlier_refused_forks_);
  return success();
}

Try<> Command::account_for_memory() {
  report_.max_rss = largest_process_;
  report_.disk_reads = disk_reads_;
  ENTOMB_LET(report_.peak_memory, group_.peak_memory());
  const uint64_t for_stdin = std::min(report_.peak_memory, handover_.spec.memory_for_stdin());
  report_.peak_memory = report_.peak_memory == 0 ? largest_process_ : report_.peak_memory - for_stdin;
  // A further command has just been checked, and any later kill is among its background processes.
  if (is_main()) {
    ENTOMB_LET(oom_kills_, group_.oom_kills());
  }
  if (oom_kills_ == 0 || !answers_for_memory()) return success();
  ENTOMB_LET(const int64_t ooms, sandbox_.cgroups.count_own_ooms(group_));
  report_.out_of_memory = ooms > earlier_ooms_;
  report_.starved = !report_.out_of_memory;
  return success();
}

Try<> Command::account_for_time() {
  const wire::CommandSpec& spec = handover_.spec;
  const bool counted = group_.counts_cpu();
  report_.started_ns = handover_.started_ns;
  report_.wall_ns = ended_ns_ - handover_.started_ns;
  // The cgroup's total is exact, and also covers children that nobody waited for. The split comes from the rest.
  const int64_t user = std::max<int64_t>(user_ns_ - handover_.user_ns, 0);
  const int64_t system = std::max<int64_t>(system_ns_ - handover_.system_ns, 0);
  ENTOMB_LET(const int64_t total, counted ? cpu_used() : user + system);
  const double system_share = system == 0 ? 0 : static_cast<double>(system) / static_cast<double>(user + system);
  report_.system_ns = static_cast<int64_t>(static_cast<double>(total) * system_share);
  report_.user_ns = total - report_.system_ns;
  report_.over_cpu = spec.cpu_ns > 0 && counted && total > spec.cpu_ns;
  report_.over_wall = report_.wall_ns > spec.wall_ns;
  return success();
}

// Nothing is enforced by these figures, so failing to read one does not end the sandbox.
Try<> Command::report_use() const {
  wire::Use use;
  if (const Try<int64_t> cpu = cpu_used(); cpu && has_started()) use.cpu_ns = cpu.value();
  if (const Try<uint64_t> memory = group_.memory()) use.memory = memory.value();
  if (struct statfs space{}; ::fstatfs(sandbox_.storage.get(), &space) == 0)
    use.file_bytes = (space.f_blocks - space.f_bfree) * space.f_bsize;
  return send({.kind = ReportKind::measured, .use = use});
}

Try<> Command::report_end() {
  require(has_exited() && !has_reported());
  report_.took_spec = handover_.took_spec;
  report_.failure = handover_.failure;
  report_.failed_path = handover_.failed_path;
  report_.cold_start = cold_start();
  for (const auto& [clue, text] : clues_.entries())
    ENTOMB_TRY(send({.kind = ReportKind::clue, .clue = clue, .failed_path = text}));
  clues_.clear();
  ENTOMB_TRY(account_for_memory());
  if (is_main() || !was_killed()) ENTOMB_TRY(count_refused_forks());
  if (has_started()) ENTOMB_TRY(account_for_time());
  if (struct statfs space{}; ::fstatfs(sandbox_.storage.get(), &space) == 0) {
    report_.workspace_full = space.f_bfree == 0;
    report_.files_full = space.f_ffree == 0;
  }
  enter(Phase::reported);
  if (!handover_.spec.keep_files) return send(report_);
  const auto files = open_files_at_end(sandbox_, handover_.spec);
  std::array<int, 4> fds{};
  if (files) std::ranges::transform(files.value(), fds.begin(), &Fd::get);
  // Without its fds the verdict still counts, and the supervisor says that the files are out of reach.
  return files && send(report_, fds) ? success() : send(report_);
}

Try<> Command::send(wire::Report report, std::span<const int> fds) const {
  report.command = number_;
  return check(Step::resources, send_message(sandbox_.control, &report, sizeof report, fds));
}

}  // namespace entomb::launcher
