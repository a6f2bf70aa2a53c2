#pragma once

#include <vector>

namespace entomb {

// One sandbox's life as a pure state machine, for a job and an open sandbox alike. It takes one step at a time, and
// beginning a step or finishing withdraws the step before. The verdict is that of the sandbox's main command, so
// whatever ends the sandbox early does so by ending that command.
class SandboxLifecycle {
 public:
  enum class Phase {
    queued,
    checking_out,
    finding_sources,
    warming,
    building,
    open,
    awaiting_partner,
    diffing,
    storing,
    publishing,
    done
  };

  // The steps that the request calls for.
  struct Needs {
    bool checkout = false;
    bool diff = false;
    bool storing = false;  // It has files to collect, or a scratch folder to remove.
    bool warm_start = false;
    bool publishing = false;  // It may save an image, or change a cache.
    bool partner = false;
    bool operator==(const Needs&) const = default;
  };

  enum class Event {
    admitted,
    step_done,
    cancel_requested,
    // The main command has ended, so every process is dead.
    ended_after_running,
    ended_without_files,  // It never ran, or its init died.
    timer_expired,
  };

  enum class Action {
    check_out,
    find_sources,
    warm_up,
    build,
    run_main,
    cancel_main,
    await_partner,
    diff,
    store,
    publish,
    arm_wrap_up_timer,  // A cancel leaves the collecting that is under way a moment to finish.
    hurry_step,         // The step is to end soon, with what it has. `step_done` still follows.
    finish,
  };
  using Actions = std::vector<Action>;

  explicit SandboxLifecycle(Needs needs) : needs_(needs) {}

  [[nodiscard]] Actions on(Event event);

  [[nodiscard]] Phase phase() const { return phase_; }
  // Whatever the verdict is.
  [[nodiscard]] bool was_cancelled() const { return cancelled_; }
  [[nodiscard]] bool gave_up_diff() const { return gave_up_diff_; }
  bool operator==(const SandboxLifecycle&) const = default;

 private:
  Actions take_next_step();
  Actions take_end(bool has_files);
  Actions collect();
  Actions cancel();
  Actions enter(Phase phase, Action action);

  Needs needs_;
  Phase phase_ = Phase::queued;
  bool has_files_ = false;
  bool cancelled_ = false;
  bool wrapping_up_ = false;
  bool gave_up_diff_ = false;
};

}  // namespace entomb
