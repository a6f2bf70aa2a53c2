#pragma once

#include "core/store/records.hpp"
#include "ring/server/piece_source.hpp"
#include "ring/supervisor/supervisor.hpp"

namespace entomb {

// Where a JobBook keeps its records. Operations may finish at once. Each sees the effect of those given before it,
// except that finish() takes effect only when it finishes.
class Ledger {
 public:
  template <class T = void>
  using Done = std::function<void(Result<T>)>;
  using Earlier = std::optional<JobRecord>;

  virtual ~Ledger() = default;

  // Records the job, unless its principal has a job with its key: then gives that. Notes claim_event() with it.
  // `if_lost` is the JSON that stands as its result if the supervisor dies first.
  virtual void claim(const JobRecord& job, std::string if_lost, Done<Earlier> done) = 0;
  // `job` is done, and has its result.
  virtual void finish(const JobRecord& job, const std::vector<AuditEvent>& events, Done<> done) = 0;
  // The job's only client has its result.
  virtual void delivered(const std::string& id) = 0;
  // As Records::settle().
  virtual void settle(const std::string& id, ArtifactState state, const AuditEvent& event, Done<bool> done) = 0;
  virtual void note(const AuditEvent& event, Done<> done) = 0;

  virtual void find(const std::optional<std::string>& principal, const std::string& id, const std::string& key,
                    Done<std::optional<JobRecord>> done) = 0;
  // These do their work in a `lane` of Workers, so that one reader does not wait for all of another's reading.
  virtual PieceSource result_of(const JobRecord& job, const std::string& lane) = 0;
  virtual void list(const JobQuery& query, const std::string& lane, Done<std::vector<JobRecord>> done) = 0;
  virtual void audit(const AuditFilter& filter, size_t most, const std::string& lane,
                     Done<Records::AuditStretch> done) = 0;
  virtual void charged_events(Done<std::map<std::string, uint64_t>> done) = 0;

  [[nodiscard]] virtual bool durable() const = 0;
  // Its file was deleted or replaced, so trying again is of no use.
  [[nodiscard]] virtual bool is_gone() const = 0;
  [[nodiscard]] virtual bool idle() const = 0;
};

AuditEvent claim_event(const JobRecord& job, const Ledger::Earlier& earlier);
Error result_expired(const JobRecord& job);

// On disk, with the audit trail. It also expires old records and files.
Result<std::unique_ptr<Ledger>> make_durable_ledger(Loop& loop, Supervisor& supervisor, Records records,
                                                    const StoreOptions& options, Records::IsOwed is_owed);
// For a private server: no keys, no audit trail, and only the newest results that nobody has taken with `run`.
std::unique_ptr<Ledger> make_memory_ledger();

}  // namespace entomb
