#pragma once

#include <cstddef>
#include <vector>

namespace entomb {

// One sandbox's life as a pure state machine, for a job and an open sandbox alike. It knows its steps only by their
// numbers, and takes them one at a time. Whatever it does next withdraws the step before.
//
// The verdict is that of the sandbox's main command, so whatever ends the sandbox early does so by ending that command.
// The steps that prepare are then left out. Those that await and harvest always take their turn.
class SandboxLifecycle {
 public:
  enum class Phase { queued, preparing, running, awaiting, harvesting, done };

  // How many steps each phase has. They are numbered from 0, through all three.
  struct Steps {
    size_t prepare = 0;
    size_t await = 0;  // For other processes to end.
    size_t harvest = 0;
    bool operator==(const Steps&) const = default;
  };

  enum class Event {
    admitted,
    step_done,
    cancel_requested,
    main_ended,  // So every process of the sandbox is dead.
    timer_expired,
  };

  enum class Action {
    begin_step,
    run_main,
    cancel_main,
    arm_wrap_up_timer,  // A cancel leaves the harvest that is under way a moment to finish.
    hurry_step,         // The step is to end soon, with what it has. `step_done` still follows.
    finish,
  };
  using Actions = std::vector<Action>;

  explicit SandboxLifecycle(Steps steps = {0, 0, 0}) : steps_(steps) {}

  [[nodiscard]] Actions on(Event event);

  [[nodiscard]] Phase phase() const { return phase_; }
  // The one that `begin_step` and `hurry_step` mean.
  [[nodiscard]] size_t step() const { return step_; }
  // Whatever the verdict is.
  [[nodiscard]] bool was_cancelled() const { return cancelled_; }
  // Whether a cancel has found it harvesting.
  [[nodiscard]] bool is_wrapping_up() const { return haste_ != Haste::none; }
  bool operator==(const SandboxLifecycle&) const = default;

 private:
  enum class Haste { none, timer_armed, out_of_time };

  Actions prepare_from(size_t step);
  Actions wind_up_from(size_t step);
  Actions cancel();
  Actions enter(Phase phase, Action action);

  Steps steps_;
  Phase phase_ = Phase::queued;
  size_t step_ = 0;
  bool cancelled_ = false;
  Haste haste_ = Haste::none;
};

}  // namespace entomb
