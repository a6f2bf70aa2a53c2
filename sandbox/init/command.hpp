#pragma once

#include <poll.h>
#include <sys/resource.h>

#include <optional>

#include "sandbox/init/sandbox.hpp"
#include "sandbox/init/witness/clue_book.hpp"
#include "sandbox/runner/runner.hpp"

namespace entomb::launcher {

// Init's watch over one command, from the fork of its runner until the last of its processes is dead. It enforces the
// CPU limit, completes an OOM kill, keeps a backstop deadline in case the supervisor is stopped, and reports the end.
//
// A failure of any method but fork_runner() means that init can no longer do that, and must exit.
class Command {
 public:
  // The places of its fds among those that init polls.
  enum Event : size_t { runner_socket, oom_alarm, drained_out, drained_err, call_listener, resolver, event_count };
  using Events = std::span<pollfd, event_count>;

  // A further command's cgroups, which can pass from one command to the next.
  struct OwnGroup {
    uint32_t name = 0;
    Cgroup files;
    KeptGroup kept;
  };

  // `handover` must be in memory that the runner will share.
  Command(Sandbox& sandbox, uint32_t number, Cgroup group, Handover& handover);
  Command(Sandbox& sandbox, uint32_t number, OwnGroup group, Handover& handover);
  Try<> fork_runner();
  // The runner waits for this, so that it can be forked before the mounts are in place.
  Try<> let_runner_go_on();

  void ask_for_events(Events events, int64_t now) const;
  Try<> take_events(Events events);
  [[nodiscard]] int64_t next_check(int64_t now) const;
  Try<> check_limits();

  // Whether its process is one that init traces until it enters a template's dump. If so, each of its stops is passed
  // on.
  [[nodiscard]] bool awaits_dump(pid_t process) const { return process == process_ && handover_.dump.awaits_entry; }
  void lead_into_dump(int signal);
  // For each other child of init that a signal has stopped.
  void note_suspension(pid_t process) const;
  // For each child that init has reaped.
  Try<> note_death(pid_t process, int status, const rusage& usage);
  // On the supervisor's instruction, with SIGTERM or SIGKILL.
  Try<> stop(int signal);
  // The main command has been told to stop, which reaches every process of the sandbox.
  void note_sandbox_stop();
  void drain_output(Fd out, Fd err);
  Try<> kill();

  // For a further command, after any death. Reports its end when that is due, and returns whether nothing is left of
  // it.
  Try<bool> settle();
  // For a further command of which only its cgroups are left, if they can serve another. Then nothing is left of it.
  std::optional<OwnGroup> pass_group_on();
  // Closes the files that only a group which is to serve again needs.
  void give_up_reuse();
  [[nodiscard]] Try<> report_use() const;
  // For the main command, once init has no child left.
  Try<> report_end();
  // For the main command of a resident init, which keeps the files of the groups that stay.
  Cgroup give_back_group() && { return std::move(group_); }

  [[nodiscard]] uint32_t number() const { return number_; }
  [[nodiscard]] const wire::CommandSpec& spec() const { return handover_.spec; }
  // Whether this is its first process, and it may have changed files.
  [[nodiscard]] bool is_written_by(pid_t process) const {
    return process == process_ && handover_.took_spec && spec().action != wire::CommandSpec::Action::get;
  }
  [[nodiscard]] bool has_exited_zero() const { return phase_ == Phase::exited && report_.status == 0; }
  // Whether its program has been executed, and that or a background process may still live.
  [[nodiscard]] bool may_have_processes() const { return has_started() && phase_ != Phase::empty; }
  [[nodiscard]] bool is_open() const { return phase_ == Phase::open; }
  [[nodiscard]] bool has_exited() const { return phase_ > Phase::open; }
  [[nodiscard]] bool has_reported() const { return phase_ >= Phase::reported; }
  [[nodiscard]] bool is_being_stopped() const { return stop_ != Stop::none; }
  [[nodiscard]] bool was_killed() const { return stop_ == Stop::killed; }
  [[nodiscard]] bool wants_settling(int64_t now) const { return now >= settle_at_; }

 private:
  // A command only moves forward through these. The main command of an open sandbox takes `open` and `closed` in place
  // of `exited`.
  enum class Phase {
    running,   // Its first process lives, as the runner or as the program.
    open,      // It has staged the inputs, and lasts without a process.
    closed,    // It was open, and has been told to stop.
    exited,    // Its first process is dead.
    reported,  // The supervisor has its end. Any process that is left is in the background.
    empty,     // Only its cgroups are left, and some of those may be gone.
  };
  // How far stopping it has gone, which can begin in any phase.
  enum class Stop { none, terminated, killed };

  void enter(Phase next);
  void close_if_open();
  // In an open sandbox, the further command whose process is killed for memory answers for it.
  [[nodiscard]] bool answers_for_memory() const { return phase_ != Phase::open && phase_ != Phase::closed; }
  [[nodiscard]] bool is_main() const { return number_ == wire::main_command; }
  [[nodiscard]] bool is_witnessed() const {
    return listener_ && has_started() && handover_.spec.action == wire::CommandSpec::Action::execute;
  }
  [[nodiscard]] bool has_started() const { return handover_.started_ns != 0 && handover_.failure.step == Step::none; }
  Try<> hear_runner();
  Try<> note_start();
  Try<> settle_processes();
  [[nodiscard]] Try<> signal(int signal) const;
  Try<> check_cpu(int64_t now);
  Try<> check_memory();
  [[nodiscard]] Try<int64_t> cpu_used() const;
  Try<> count_refused_forks();
  [[nodiscard]] wire::ColdStart cold_start() const;
  Try<> account_for_memory();
  Try<> account_for_time();
  [[nodiscard]] Try<> send(wire::Report report, std::span<const int> fds = {}) const;

  Sandbox& sandbox_;
  uint32_t number_;
  Cgroup group_;
  uint32_t group_name_ = 0;  // These two for a further command.
  KeptGroup kept_group_;
  Handover& handover_;
  pid_t process_ = 0;
  Fd before_exec_;  // The runner's end closes when it executes the command, or dies.
  Fd stdin_file_;
  Fd warm_note_;
  Fd terminal_;  // The command's side. While it is open, the supervisor's side never reads as hung up.
  Fd listener_;  // These two only with `explain`.
  ClueBook clues_;
  std::array<Fd, 2> drained_;
  wire::Report report_{.unprompted = true};
  Phase phase_ = Phase::running;
  Stop stop_ = Stop::none;
  int64_t ended_ns_ = 0;

  // Of the processes that init has reaped for it.
  int64_t user_ns_ = 0;
  int64_t system_ns_ = 0;
  uint64_t largest_process_ = 0;
  uint64_t disk_reads_ = 0;
  uint64_t oom_kills_ = 0;  // As last read.
  // What was counted before the command began.
  int64_t earlier_ooms_ = 0;
  uint64_t earlier_refused_forks_ = 0;

  int64_t check_cpu_at_ = never;
  int64_t resume_at_ = never;
  int64_t backstop_ = never;
  int64_t settle_at_ = never;
  int64_t presumed_dead_at_ = never;
  int64_t drain_at_ = 0;
  int64_t oom_expected_until_ = 0;
};

}  // namespace entomb::launcher
