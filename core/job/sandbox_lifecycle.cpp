#include "core/job/sandbox_lifecycle.hpp"

#include <utility>

#include "core/base/result.hpp"

namespace entomb {

SandboxLifecycle::Actions SandboxLifecycle::enter(Phase phase, Action action) {
  require(phase > phase_, "a sandbox never goes back");
  phase_ = phase;
  return {action};
}

SandboxLifecycle::Actions SandboxLifecycle::take_next_step() {
  switch (phase_) {
    case Phase::checking_out:
      return enter(Phase::finding_sources, Action::find_sources);
    case Phase::finding_sources:
      if (needs_.warm_start) return enter(Phase::warming, Action::warm_up);
      [[fallthrough]];
    case Phase::warming:
      return enter(Phase::building, Action::build);
    case Phase::building:
      return enter(Phase::open, Action::run_main);
    case Phase::awaiting_partner:
    case Phase::diffing:
    case Phase::publishing:
    case Phase::storing:
      return collect();
    case Phase::queued:
    case Phase::open:
    case Phase::done:
      break;
  }
  return {};
}

SandboxLifecycle::Actions SandboxLifecycle::take_end(bool has_files) {
  has_files_ = has_files;
  return needs_.partner ? enter(Phase::awaiting_partner, Action::await_partner) : collect();
}

// The next of the steps after the main command. Publishing comes last, since it removes what a cache was before, and
// with that a part of the files that are collected.
SandboxLifecycle::Actions SandboxLifecycle::collect() {
  if (phase_ < Phase::diffing && has_files_ && needs_.diff) return enter(Phase::diffing, Action::diff);
  // A partner may have files even if the job never ran.
  if (phase_ < Phase::storing && (has_files_ || needs_.partner) && needs_.storing)
    return enter(Phase::storing, Action::store);
  if (phase_ < Phase::publishing && has_files_ && needs_.publishing && !wrapping_up_)
    return enter(Phase::publishing, Action::publish);
  return enter(Phase::done, Action::finish);
}

// A job that is cancelled while it runs still gives up its files. Only a cancel that finds it collecting cuts that
// short.
SandboxLifecycle::Actions SandboxLifecycle::cancel() {
  cancelled_ = true;
  if (phase_ <= Phase::awaiting_partner) return {Action::cancel_main};
  if (phase_ == Phase::done || std::exchange(wrapping_up_, true)) return {};
  return {Action::arm_wrap_up_timer};
}

SandboxLifecycle::Actions SandboxLifecycle::on(Event event) {
  switch (event) {
    case Event::admitted:
      if (phase_ != Phase::queued) return {};
      return needs_.checkout ? enter(Phase::checking_out, Action::check_out)
                             : enter(Phase::finding_sources, Action::find_sources);
    case Event::step_done:
      return take_next_step();
    case Event::cancel_requested:
      return cancel();
    case Event::ended_after_running:
      return phase_ == Phase::open ? take_end(true) : Actions();
    case Event::ended_without_files:
      return phase_ <= Phase::open ? take_end(false) : Actions();
    case Event::timer_expired:
      if (phase_ == Phase::storing) return {Action::hurry_step};
      if (phase_ == Phase::publishing) return enter(Phase::done, Action::finish);
      if (phase_ != Phase::diffing) return {};
      gave_up_diff_ = true;
      phase_ = Phase::storing;
      return {Action::store, Action::hurry_step};
  }
  return {};
}

}  // namespace entomb
