#include "core/job/command_lifecycle.hpp"

#include <utility>

#include "core/base/format.hpp"

namespace entomb {

CommandLifecycle::Actions CommandLifecycle::on(const Event& event) {
  return std::visit([this](const auto& specific) { return handle(specific); }, event);
}

CommandLifecycle::Actions CommandLifecycle::enter(Phase phase, Actions actions) {
  require(phase_ != Phase::done && (phase < Phase::ended || verdict_), "a command ends once, and with a verdict");
  phase_ = phase;
  return actions;
}

// A command can be so quick that the worker which sent its inputs has yet to report.
CommandLifecycle::Actions CommandLifecycle::finish_unless_awaiting() {
  const bool awaits = awaits_output_ || (started_ && !spec_sent_);
  return awaits ? enter(Phase::ended, {}) : enter(Phase::done, {Action::finish});
}

CommandLifecycle::Actions CommandLifecycle::with_stdin(Actions actions) const {
  if (spec_sent_ && started_ && has_processes()) actions.push_back(Action::feed_stdin);
  return actions;
}

CommandLifecycle::Actions CommandLifecycle::stop(Verdict reason, std::optional<Error> error) {
  if (verdict_) return {};  // The first reason stands.
  verdict_ = reason;
  error_ = std::move(error);
  if (!has_processes()) return enter(Phase::done, {Action::finish});
  const bool graceful = reason == Verdict::wall_limit || reason == Verdict::cancelled || reason == Verdict::exited;
  // Also while it is starting: the command can be running before its start is known.
  if (graceful && has_grace_) return enter(Phase::terminating, {Action::terminate, Action::arm_grace_timer});
  return enter(Phase::killing, {Action::kill});
}

CommandLifecycle::Actions CommandLifecycle::handle(Admitted) {
  if (phase_ != Phase::queued) return {};
  return enter(Phase::waiting, {Action::arm_setup_timer, Action::await_runner});
}

CommandLifecycle::Actions CommandLifecycle::handle(RunnerAssigned) {
  if (phase_ != Phase::waiting) return {};
  return enter(Phase::starting, {Action::send_spec});
}

CommandLifecycle::Actions CommandLifecycle::handle(SpecSent) {
  if ((!has_processes() && phase_ != Phase::ended) || std::exchange(spec_sent_, true)) return {};
  return phase_ == Phase::ended ? finish_unless_awaiting() : with_stdin({});
}

CommandLifecycle::Actions CommandLifecycle::handle(Started) {
  if (!has_processes() || std::exchange(started_, true)) return {};
  return with_stdin(phase_ == Phase::starting ? enter(Phase::running, {Action::arm_wall_timer}) : Actions());
}

CommandLifecycle::Actions CommandLifecycle::handle(TimerExpired) {
  switch (phase_) {
    case Phase::waiting:
    case Phase::starting:
      return stop(Verdict::start_failed,
                  make_error(ErrorCode::setup_timeout, "the job's sources and inputs were not ready in time"));
    case Phase::running:
      deadline_passed_ = true;
      return stop(Verdict::wall_limit);
    case Phase::terminating:
      return enter(Phase::killing, {Action::kill});
    case Phase::ended:
      return handle(OutputClosed{});
    case Phase::queued:
    case Phase::killing:
    case Phase::done:
      break;
  }
  return {};
}

CommandLifecycle::Actions CommandLifecycle::handle(StopRequested request) { return stop(request.verdict); }

CommandLifecycle::Actions CommandLifecycle::handle(OutputOverflowed) {
  return has_processes() ? stop(Verdict::output_limit) : Actions();
}

CommandLifecycle::Actions CommandLifecycle::handle(const Failed& failed) { return stop(failed.verdict, failed.error); }

void CommandLifecycle::judge(const Ended& ended) {
  if (ended.out_of_memory) {
    verdict_ = Verdict::memory_limit;
  } else if (ended.failure) {
    verdict_ = ended.failure->verdict;
    error_ = ended.failure->error;
  } else if (ended.over_cpu) {
    verdict_ = Verdict::cpu_limit;
  } else if (ended.over_wall) {
    verdict_ = Verdict::wall_limit;
  } else {
    verdict_ = ended.signaled ? Verdict::signaled : Verdict::exited;
  }
}

CommandLifecycle::Actions CommandLifecycle::handle(const Ended& ended) {
  const bool was_waiting = phase_ == Phase::waiting;
  if (!has_processes() && !(was_waiting && ended.may_retry)) return {};
  if (ended.may_retry && ended.unprompted && !verdict_ && !started_ && retries_ < most_retries) {
    ++retries_;
    spec_sent_ = false;
    return enter(Phase::waiting, was_waiting ? Actions() : Actions{Action::await_runner});
  }
  // If nothing here has asked it to stop, it was stopped with its sandbox.
  if (!verdict_ && !ended.unprompted) verdict_ = Verdict::cancelled;
  // So was one that did not live to its deadline. A supervisor that was suspended can see the deadline first.
  if (deadline_passed_ && !ended.unprompted && !ended.over_wall) verdict_ = Verdict::cancelled;
  // A stop that found the command already gone stopped nothing.
  const bool was_asked =
      verdict_ == Verdict::cancelled || verdict_ == Verdict::wall_limit || verdict_ == Verdict::exited;
  if (!verdict_ || (was_asked && ended.unprompted)) judge(ended);
  awaits_output_ = ended.awaits_output;
  return awaits_output_ ? enter(Phase::ended, {Action::arm_linger_timer}) : finish_unless_awaiting();
}

CommandLifecycle::Actions CommandLifecycle::handle(OutputClosed) {
  return phase_ == Phase::ended && std::exchange(awaits_output_, false) ? finish_unless_awaiting() : Actions();
}

CommandLifecycle::Actions CommandLifecycle::handle(Vanished) {
  if (phase_ == Phase::done) return {};
  if (phase_ == Phase::ended) return enter(Phase::done, {Action::finish});  // It must not outlive its sandbox.
  // Only init knows whether the command lived to its deadline; a supervisor that was stopped does not.
  if (!verdict_ || verdict_ == Verdict::wall_limit || verdict_ == Verdict::exited) {
    verdict_ = Verdict::lost;
    error_ = make_error(ErrorCode::sandbox_lost,
                        "the job's init or the launcher was killed from outside, and the job with it");
  }
  return enter(Phase::done, {Action::finish});
}

}  // namespace entomb
