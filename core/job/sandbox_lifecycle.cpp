#include "core/job/sandbox_lifecycle.hpp"

#include "core/base/result.hpp"

namespace entomb {

SandboxLifecycle::Actions SandboxLifecycle::enter(Phase phase, Action action) {
  require(phase >= phase_ && phase_ != Phase::done, "a sandbox never goes back");
  phase_ = phase;
  return {action};
}

SandboxLifecycle::Actions SandboxLifecycle::prepare_from(size_t step) {
  if (step == steps_.prepare) return enter(Phase::running, Action::run_main);
  step_ = step;
  return enter(Phase::preparing, Action::begin_step);
}

SandboxLifecycle::Actions SandboxLifecycle::wind_up_from(size_t step) {
  const size_t first_of_harvest = steps_.prepare + steps_.await;
  if (step == first_of_harvest + steps_.harvest) return enter(Phase::done, Action::finish);
  step_ = step;
  Actions actions = enter(step < first_of_harvest ? Phase::awaiting : Phase::harvesting, Action::begin_step);
  if (haste_ == Haste::out_of_time) actions.push_back(Action::hurry_step);
  return actions;
}

// A job that is cancelled while it runs still gives up its files. Only a cancel that finds it harvesting cuts that
// short.
SandboxLifecycle::Actions SandboxLifecycle::cancel() {
  if (phase_ == Phase::done) return {};
  cancelled_ = true;
  if (phase_ < Phase::harvesting) return {Action::cancel_main};
  if (haste_ != Haste::none) return {};
  haste_ = Haste::timer_armed;
  return {Action::arm_wrap_up_timer};
}

SandboxLifecycle::Actions SandboxLifecycle::on(Event event) {
  switch (event) {
    case Event::admitted:
      return phase_ == Phase::queued ? prepare_from(0) : Actions();
    case Event::step_done:
      if (phase_ == Phase::preparing) return prepare_from(step_ + 1);
      if (phase_ == Phase::awaiting || phase_ == Phase::harvesting) return wind_up_from(step_ + 1);
      break;
    case Event::cancel_requested:
      return cancel();
    case Event::main_ended:
      return phase_ <= Phase::running ? wind_up_from(steps_.prepare) : Actions();
    case Event::timer_expired:
      if (phase_ != Phase::harvesting || haste_ != Haste::timer_armed) break;
      haste_ = Haste::out_of_time;
      return {Action::hurry_step};
  }
  return {};
}

}  // namespace entomb
