#pragma once

#include <optional>
#include <vector>

#include "core/job/job_result.hpp"
#include "core/store/database.hpp"

namespace entomb {

// Who is at the other end of a connection, by the kernel's word.
struct Caller {
  int64_t uid = 0;
  int64_t pid = 0;
  std::string name;  // The principal that the policy gives the uid.
};

// Holds no environment value, no standard input and no input.
struct JobRecord {
  std::string id;
  std::string principal;
  std::string key;
  std::string request_digest;
  std::string verb;
  std::string repo;
  std::string command;  // The start of it, for listings.
  Caller caller;
  int64_t submitted_ns = 0;
  std::string state = "queued";  // Then running, done, and expired once only the key is kept.
  std::string verdict;
  std::string result;  // JSON. Until the job is done, what it will be if the supervisor dies first.
};

struct AuditEvent {
  std::string event;
  Caller caller;
  std::string principal;
  std::string job;
  std::string request_digest;
  std::string detail;
  int64_t time_ns = wall_time_ns();
  int64_t sequence = 0;
};

AuditEvent event_for(const JobRecord& job, std::string event, const Caller& caller, std::string detail = {});
AuditEvent event_for(const JobRecord& job, ArtifactState state, const Caller& caller);

// The job, with every artifact of its result in that state.
Result<JobRecord> with_artifacts_in(ArtifactState state, JobRecord job);

struct AuditFilter {
  std::optional<std::string> principal;
  std::string job;
  int64_t since_ns = 0;
  int64_t until_ns = INT64_MAX;
  int64_t after = 0;  // A sequence number, for paging.
};

// Job records and the audit trail. Every call blocks. A change and its audit event belong in one transaction().
class Records {
 public:
  static constexpr auto key_life = std::chrono::days(30);  // Beyond the result's own.
  static constexpr Size most_result_bytes = gibibytes(1);
  static constexpr int64_t page_size = 1000;

  static Result<Records> open(const std::string& state);

  Result<> transaction(const std::function<Result<>()>& body) { return database_->transaction(body); }
  // What keeps this state's request digests from giving secrets away.
  Result<std::string> digest_secret();

  // Records the job, unless its principal has a job with its key: then returns that.
  Result<std::optional<JobRecord>> claim(const JobRecord& job);
  Result<> note(const AuditEvent& event);
  Result<> finish(const JobRecord& job);
  // Marks the artifacts in a job's result, and notes `event` with it.
  Result<> settle(const JobRecord& job, ArtifactState state, const AuditEvent& event);
  // Makes `lost` every job that is not done. Their processes must be gone.
  Result<std::vector<AuditEvent>> recover();
  Result<> expire(Duration retention);

  Result<std::optional<JobRecord>> find(const std::string& principal, const std::string& id,
                                        const std::string& key = {});
  // The newest, without their results.
  Result<std::vector<JobRecord>> list(const std::string& principal, int64_t count);
  Result<std::vector<AuditEvent>> audit(const AuditFilter& filter);

 private:
  explicit Records(std::unique_ptr<Database> database) : database_(std::move(database)) {}
  std::unique_ptr<Database> database_;
};

// For files that this process has adopted or discarded without a server. Does nothing unless the job is on record.
Result<> record_settlement(const std::string& state_folder, const std::string& principal, const std::string& id,
                           ArtifactState state);

}  // namespace entomb
