#pragma once

#include <string_view>

namespace entomb {

// How far a job has come. The database holds only `queued`, `done` and `expired`, under these names.
enum class JobState {
  queued,
  running,
  open,  // In place of `running`, for an open sandbox.
  done,
  expired,     // Its result is gone, and only its key is kept.
  unfinished,  // Not done. A reader of the records can tell no more than that without a server.
};

constexpr std::string_view job_state_names[] = {"queued", "running", "open", "done", "expired", "unfinished"};
constexpr std::string_view name_of(JobState state) { return job_state_names[static_cast<size_t>(state)]; }

constexpr bool has_ended(JobState state) { return state == JobState::done || state == JobState::expired; }

}  // namespace entomb
