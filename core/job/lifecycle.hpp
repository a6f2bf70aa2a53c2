#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "core/job/job_result.hpp"

namespace entomb {

// One job's life as a pure state machine: events in, commands out, no syscall and no clock. Any event may arrive in
// any phase. `finish` comes out exactly once, and never while a process of the job may be alive.
class Lifecycle {
 public:
  enum class Phase {
    queued,
    preparing,    // Sources are being found and a sandbox awaited. The job has no process.
    staging,      // The sandbox is the job's, and is taking in its inputs.
    running,      // The command was executed.
    terminating,  // SIGTERM was sent and the grace period runs.
    killing,      // SIGKILL was sent.
    collecting,   // Every process is dead.
    done,
  };

  struct Admitted {};
  struct SandboxAssigned {};
  struct Started {};
  // The timer that the last arm_* command set has run out.
  struct TimerExpired {};
  struct CancelRequested {};
  struct OutputOverflowed {};
  // Entomb cannot go on with the job. `verdict` is refused, start_failed or lost.
  struct Failed {
    Verdict verdict;
    Error error;
  };
  // Every process is dead, and init said how the command ended.
  struct Ended {
    bool signaled = false;
    bool unprompted = true;  // It ended before any order to stop it arrived.
    bool out_of_memory = false;
    bool over_cpu = false;
    bool over_wall = false;
    std::optional<Failed> failure;
  };
  // Every process is dead, and init never reported.
  struct Vanished {};
  struct Collected {};
  using Event = std::variant<Admitted, SandboxAssigned, Started, TimerExpired, CancelRequested, OutputOverflowed,
                             Failed, Ended, Vanished, Collected>;

  enum class Command {
    prepare,
    stage,
    arm_setup_timer,
    arm_wall_timer,
    arm_grace_timer,
    arm_wrap_up_timer,  // A cancel leaves the collecting that is under way a moment to finish.
    terminate,
    kill,
    collect,
    stop_collecting,  // Collected still follows.
    finish
  };
  using Commands = std::vector<Command>;

  explicit Lifecycle(Duration grace) : has_grace_(grace > Duration::zero()) {}

  [[nodiscard]] Commands on(const Event& event);

  [[nodiscard]] Phase phase() const { return phase_; }
  // Final from the collecting phase on.
  [[nodiscard]] std::optional<Verdict> verdict() const { return verdict_; }
  [[nodiscard]] const std::optional<Error>& error() const { return error_; }
  // Whatever the verdict is.
  [[nodiscard]] bool was_cancelled() const { return cancelled_; }

 private:
  Commands handle(Admitted);
  Commands handle(SandboxAssigned);
  Commands handle(Started);
  Commands handle(TimerExpired);
  Commands handle(CancelRequested);
  Commands handle(OutputOverflowed);
  Commands handle(const Failed& failed);
  Commands handle(const Ended& ended);
  Commands handle(Vanished);
  Commands handle(Collected);

  Commands stop(Verdict reason, std::optional<Error> error = {});
  Commands enter(Phase phase, Commands commands);
  [[nodiscard]] bool has_processes() const { return phase_ >= Phase::staging && phase_ <= Phase::killing; }

  bool has_grace_;
  bool cancelled_ = false;
  bool wrapping_up_ = false;
  Phase phase_ = Phase::queued;
  std::optional<Verdict> verdict_;
  std::optional<Error> error_;
};

}  // namespace entomb
