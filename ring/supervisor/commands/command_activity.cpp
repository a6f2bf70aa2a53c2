// What a command is doing now.

#include "ring/supervisor/commands/command.hpp"

namespace entomb {
namespace {

const char* step_in(CommandLifecycle::Phase phase, bool is_admitted) {
  using enum CommandLifecycle::Phase;
  switch (phase) {
    case queued:
    case waiting:
      return is_admitted ? "setup" : "queued";
    case starting:
      return "inputs";
    case running:
      return "run";
    case terminating:
    case killing:
      return "stop";
    case ended:
    case done:
      break;
  }
  return "finish";
}

}  // namespace

std::optional<Clock::time_point> Command::last_output() const {
  const OutputPipe& out = spooler_ ? spooler_->pipe() : streams_[0].pipe;
  return std::max(out.last_output(), streams_[1].pipe.last_output());
}

Activity Command::activity() const {
  const Clock::time_point now = Clock::now();
  Activity activity{.id = result_.id, .step = step_in(phase(), admitted_.has_value()), .age = now - submitted_};
  if (const auto time = last_output()) activity.last_output_ns = wall_time_of(*time);
  if (phase() >= CommandLifecycle::Phase::ended) {
    if (started_)
      std::tie(activity.wall, activity.cpu) = std::pair(result_.usage.wall, result_.usage.user + result_.usage.system);
    return activity;
  }
  if (started_) activity.wall = now - *started_;
  if (!use_) return activity;
  if (use_->cpu_ns != 0) activity.cpu = Duration(use_->cpu_ns);
  if (use_->memory != 0) activity.memory = Size{use_->memory};
  if (plan_.kind != RequestKind::command && plan_.storage == Plan::Storage::memory)
    activity.disk = Size{use_->file_bytes};
  return activity;
}

}  // namespace entomb
