#include "core/job/lifecycle.hpp"

#include <utility>

#include "core/base/format.hpp"

namespace entomb {

using Commands = Lifecycle::Commands;

Commands Lifecycle::on(const Event& event) {
  return std::visit([this](const auto& specific) { return handle(specific); }, event);
}

Commands Lifecycle::enter(Phase phase, Commands commands) {
  phase_ = phase;
  return commands;
}

Commands Lifecycle::stop(Verdict reason, std::optional<Error> error) {
  if (verdict_) return {};  // The first reason stands.
  verdict_ = reason;
  error_ = std::move(error);
  if (!has_processes()) return enter(Phase::done, {Command::finish});
  const bool graceful = reason == Verdict::wall_limit || reason == Verdict::cancelled;
  // Also while staging: the command can be running before its start is known.
  if (graceful && has_grace_) {
    return enter(Phase::terminating, {Command::terminate, Command::arm_grace_timer});
  }
  return enter(Phase::killing, {Command::kill});
}

Commands Lifecycle::handle(Admitted) {
  if (phase_ != Phase::queued) return {};
  return enter(Phase::preparing, {Command::arm_setup_timer, Command::prepare});
}

Commands Lifecycle::handle(SandboxAssigned) {
  if (phase_ != Phase::preparing) return {};
  return enter(Phase::staging, {Command::stage});
}

Commands Lifecycle::handle(Started) {
  if (phase_ != Phase::staging) return {};
  return enter(Phase::running, {Command::arm_wall_timer});
}

Commands Lifecycle::handle(TimerExpired) {
  switch (phase_) {
    case Phase::preparing:
    case Phase::staging:
      return stop(Verdict::start_failed,
                  make_error(ErrorCode::setup_timeout, "the job's sources and inputs were not ready in time"));
    case Phase::running:
      return stop(Verdict::wall_limit);
    case Phase::terminating:
      return enter(Phase::killing, {Command::kill});
    case Phase::collecting:
      return {Command::stop_collecting};
    case Phase::queued:
    case Phase::killing:
    case Phase::done:
      break;
  }
  return {};
}

Commands Lifecycle::handle(CancelRequested) {
  cancelled_ = true;
  if (phase_ != Phase::collecting) return stop(Verdict::cancelled);
  return std::exchange(wrapping_up_, true) ? Commands{} : Commands{Command::arm_wrap_up_timer};
}

Commands Lifecycle::handle(OutputOverflowed) { return has_processes() ? stop(Verdict::output_limit) : Commands{}; }

Commands Lifecycle::handle(const Failed& failed) { return stop(failed.verdict, failed.error); }

Commands Lifecycle::handle(const Ended& ended) {
  if (!has_processes()) return {};
  // A cancel or a deadline that found the command already gone stopped nothing.
  const bool too_late = ended.unprompted && (verdict_ == Verdict::cancelled || verdict_ == Verdict::wall_limit);
  if (!verdict_ || too_late) {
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
  return enter(Phase::collecting, {Command::collect});
}

Commands Lifecycle::handle(Vanished) {
  if (!has_processes()) return {};
  // Only init knows whether the command lived to its deadline; a supervisor that was stopped does not.
  if (!verdict_ || verdict_ == Verdict::wall_limit) {
    verdict_ = Verdict::lost;
    error_ = make_error(ErrorCode::sandbox_lost,
                        "the job's init or the launcher was killed from outside, and the job with it");
  }
  return enter(Phase::done, {Command::finish});
}

Commands Lifecycle::handle(Collected) {
  if (phase_ != Phase::collecting) return {};
  return enter(Phase::done, {Command::finish});
}

}  // namespace entomb
