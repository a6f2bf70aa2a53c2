#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/job/request.hpp"

namespace entomb {

enum class Verdict {
  exited,
  signaled,
  wall_limit,
  cpu_limit,
  memory_limit,
  output_limit,
  disk_limit,
  cancelled,
  refused,
  start_failed,
  lost,
};
constexpr std::string_view verdict_names[] = {"exited",       "signaled",     "wall_limit", "cpu_limit",
                                              "memory_limit", "output_limit", "disk_limit", "cancelled",
                                              "refused",      "start_failed", "lost"};
constexpr std::string_view name_of(Verdict verdict) { return verdict_names[static_cast<size_t>(verdict)]; }

// Whether a verdict, by its name, says nothing of the command itself, so that its key may be run again.
constexpr bool can_be_retried(std::string_view verdict) {
  return verdict == "lost" || verdict == "cancelled" || verdict == "refused" || verdict == "start_failed";
}

enum class Stream { out, err };

struct Output {
  std::string kept;
  uint64_t bytes = 0;  // All that was written.
  uint64_t head = 0;   // Where in `kept` the cut is, if there is one.

  [[nodiscard]] uint64_t dropped() const { return bytes - kept.size(); }
};

struct Usage {
  Duration wall{};
  Duration user{};
  Duration system{};
  Size peak_memory;
  Duration queue{};
  Duration setup{};
  Size max_rss;  // Of any one process.
};

// Stored by number, so add to the end.
enum class ArtifactState { quarantined, adopted, discarded };
constexpr std::string_view artifact_state_names[] = {"quarantined", "adopted", "discarded"};

struct Artifact {
  std::string id;
  std::string path;  // Any bytes. Relative to the workspace, or beginning with "~/" or "/".
  uint64_t size = 0;
  std::string digest;
  bool executable = false;
  ArtifactState state = ArtifactState::quarantined;
};

struct Skipped {
  std::string path;
  std::string reason;
};

constexpr const char* not_among_allowed_targets = "it is not among the allowed targets";

// What a job asked of one target.
struct NetworkUse {
  std::string target;
  bool allowed = false;
  uint64_t connections = 0;  // Those that were denied or failed too.
  uint64_t sent = 0;
  uint64_t received = 0;
  std::string reason;             // Why it was denied, or why the last connection that failed did.
  bool fetch = false;             // It was the fetch of the job's repository or image that asked.
  bool unlisted_address = false;  // Its name is allowed, but not the private address that it has. Not in the JSON.
};

// Something that the sandbox kept from a job.
struct Denial {
  std::string kind;  // "path", "call" or "network".
  std::string what;  // Safe to print, as is `fix`.
  uint64_t count = 0;
  std::string fix;  // Begins with a flag that would allow it, or else says why there is none.
};

// A way to start or run faster that a job could not have.
struct MissedSpeedup {
  std::string name;
  std::string reason;
};

struct JobResult {
  std::string id;
  std::string key;
  std::string principal;
  std::map<std::string, std::string> labels;
  std::string request_digest;
  Verdict verdict = Verdict::lost;
  std::optional<int> exit_code;
  std::optional<int> signal;
  std::optional<Error> error;
  Output out;
  Output err;
  Usage usage;
  std::vector<std::string> limits_hit;
  std::vector<std::string> enforced;
  std::vector<std::string> waived;
  std::vector<std::string> warnings;
  std::string commit;
  std::vector<Artifact> artifacts;
  std::vector<Skipped> skipped;
  std::vector<NetworkUse> network;
  std::optional<std::vector<Denial>> denied;  // With `explain`. The likeliest cause of a failure comes first.
  std::optional<std::vector<MissedSpeedup>> missed_speedups;  // With `explain`.
  std::string image;                                          // The digest of the stored image that it ran on.
  // In nanoseconds since 1970. Both are 0 if the command never ran.
  int64_t started_ns = 0;
  int64_t ended_ns = 0;
  // These two are set together. `ended_first` is "job" or "partner".
  std::shared_ptr<JobResult> partner;
  std::string ended_first;
  // The request's key named an earlier job, and this is that job's result. The command line sets it; no record has it.
  bool from_records = false;

  [[nodiscard]] bool succeeded() const { return verdict == Verdict::exited && exit_code == 0 && !error; }
  [[nodiscard]] bool hit(std::string_view limit) const;
};

// A result with a new id and the request's key, principal and labels.
JobResult result_for(const Request& request);
JobResult refusal(const Request& request, Error error);

// "SIGABRT", or "SIG34" for one that has no name.
std::string signal_name(int signal);
// "exited 3", "signaled SIGABRT" or "wall_limit".
std::string ending_of(const JobResult& result);

}  // namespace entomb
