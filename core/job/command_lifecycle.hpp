#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "core/job/job_result.hpp"

namespace entomb {

// One command's life as a pure state machine: events in, actions out, no system call and no clock. Any event may arrive
// in any phase. `finish` comes out exactly once, and never before init has reported the command's end or has died.
class CommandLifecycle {
 public:
  enum class Phase {
    queued,
    waiting,      // It has no runner yet, and so no process.
    starting,     // Its runner is taking in the command and its inputs.
    running,      // It was executed.
    terminating,  // SIGTERM was sent, and the grace period runs.
    killing,      // SIGKILL was sent.
    ended,        // Its result waits for the rest of its output, or for the worker that sent its inputs.
    done,
  };

  struct Admitted {};
  struct RunnerAssigned {};
  struct SpecSent {};
  struct Started {};
  // The timer that the last arm_* action set has run out.
  struct TimerExpired {};
  // `verdict` is cancelled; or, for an open sandbox, exited when it is closed and wall_limit when it has been idle.
  struct StopRequested {
    Verdict verdict = Verdict::cancelled;
  };
  struct OutputOverflowed {};
  // Entomb cannot go on with the command. `verdict` is refused, start_failed or lost.
  struct Failed {
    Verdict verdict;
    Error error;
  };
  // Init has said how the command ended.
  struct Ended {
    bool signaled = false;
    bool unprompted = true;  // It ended before any instruction to stop it, or its sandbox, arrived.
    bool out_of_memory = false;
    bool over_cpu = false;
    bool over_wall = false;
    // Another process of an open sandbox killed the runner before it had read anything, so a new runner may take over.
    bool may_retry = false;
    std::optional<Failed> failure;
    bool awaits_output = false;  // Its background processes can still print, and it has a `linger`.
  };
  struct OutputClosed {};
  // Every process of the sandbox is dead, and init never reported this command's end.
  struct Vanished {};
  using Event = std::variant<Admitted, RunnerAssigned, SpecSent, Started, TimerExpired, StopRequested, OutputOverflowed,
                             Failed, Ended, OutputClosed, Vanished>;

  enum class Action {
    await_runner,
    send_spec,
    feed_stdin,
    arm_setup_timer,
    arm_wall_timer,
    arm_grace_timer,
    arm_linger_timer,
    terminate,
    kill,
    finish
  };
  using Actions = std::vector<Action>;
  static constexpr int most_retries = 3;

  explicit CommandLifecycle(Duration grace) : has_grace_(grace > Duration::zero()) {}

  [[nodiscard]] Actions on(const Event& event);

  [[nodiscard]] Phase phase() const { return phase_; }
  // Final from the phase `ended` on.
  [[nodiscard]] std::optional<Verdict> verdict() const { return verdict_; }
  [[nodiscard]] const std::optional<Error>& error() const { return error_; }
  bool operator==(const CommandLifecycle&) const = default;

 private:
  Actions handle(Admitted);
  Actions handle(RunnerAssigned);
  Actions handle(SpecSent);
  Actions handle(Started);
  Actions handle(TimerExpired);
  Actions handle(StopRequested request);
  Actions handle(OutputOverflowed);
  Actions handle(const Failed& failed);
  Actions handle(const Ended& ended);
  Actions handle(OutputClosed);
  Actions handle(Vanished);

  Actions stop(Verdict reason, std::optional<Error> error = {});
  void judge(const Ended& ended);
  Actions enter(Phase phase, Actions actions);
  Actions finish_unless_awaiting();
  // Standard input is read only once it is sure to reach this runner.
  Actions with_stdin(Actions actions) const;
  [[nodiscard]] bool has_processes() const { return phase_ >= Phase::starting && phase_ <= Phase::killing; }

  bool has_grace_;
  bool spec_sent_ = false;
  bool started_ = false;
  bool awaits_output_ = false;
  bool deadline_passed_ = false;  // By the clock here, which says nothing of when the command ended.
  int retries_ = 0;
  Phase phase_ = Phase::queued;
  std::optional<Verdict> verdict_;
  std::optional<Error> error_;
};

}  // namespace entomb
