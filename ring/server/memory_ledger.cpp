#include <list>

#include "ring/server/ledger.hpp"

namespace entomb {
namespace {

class MemoryLedger final : public Ledger {
 public:
  explicit MemoryLedger(Workers& workers) : workers_(workers) {}

  void claim(const JobRecord& job, Done<Earlier> done) override {
    if (!job.key.empty()) {
      return done(Error{"invalid_request", "key: needs a server that keeps records; a private one has none"});
    }
    by_id_[job.id] = jobs_.insert(jobs_.end(), job);
    done(Earlier());
  }

  void finish(const JobRecord& job, const std::shared_ptr<const JobResult>& result, const std::vector<AuditEvent>&,
              Done<JobRecord> done) override {
    const bool heavy = result->out.kept.size() + result->err.kept.size() > size_t{64} << 10 ||
                       result->artifacts.size() + result->skipped.size() > 100;
    workers_.run_if(
        heavy, [job, result] { return with_result(job, *result); },
        [this, done = std::move(done)](JobRecord ended) {
          replace(*by_id_.at(ended.id), ended);
          done(std::move(ended));
          forget_oldest();
        });
  }

  void delivered(const std::string& id) override {
    if (const auto found = by_id_.find(id); found != by_id_.end()) forget(found->second);
  }

  void settle(const JobRecord& job, ArtifactState state, const AuditEvent&, Done<> done) override {
    if (!by_id_.contains(job.id)) return done(success());
    workers_.run([job, state] { return with_artifacts_in(state, job); },
                 [this, done = std::move(done)](const Result<JobRecord>& settled) {
                   if (!settled) return done(settled.error());
                   if (const auto found = by_id_.find(settled.value().id); found != by_id_.end())
                     replace(*found->second, settled.value());
                   done(success());
                 });
  }

  void note(const std::shared_ptr<const AuditEvent>&, Done<> done) override { done(success()); }

  void find(const std::string& principal, const std::string& id, const std::string& key,
            Done<std::optional<JobRecord>> done) override {
    const auto found = by_id_.find(id);
    const bool own = key.empty() && found != by_id_.end() && found->second->principal == principal;
    done(own ? std::optional(*found->second) : std::nullopt);
  }

  void list(const std::string& principal, int64_t count, Done<std::vector<JobRecord>> done) override {
    std::vector<JobRecord> newest;
    for (auto job = jobs_.rbegin(); job != jobs_.rend() && std::ssize(newest) < count; ++job) {
      if (job->principal != principal) continue;
      std::string result = std::exchange(job->result, {});
      newest.push_back(*job);
      job->result = std::move(result);
    }
    std::ranges::reverse(newest);
    done(std::move(newest));
  }

  void audit(const AuditFilter&, Done<std::string> done) override {
    done(Error{"not_found", "a private server keeps no audit trail"});
  }

  [[nodiscard]] bool durable() const override { return false; }
  [[nodiscard]] bool idle() const override { return true; }

 private:
  using Place = std::list<JobRecord>::iterator;
  static constexpr size_t most_bytes = size_t{256} << 20;

  static size_t cost_of(const JobRecord& job) { return job.state == "done" ? sizeof job + job.result.size() : 0; }

  void replace(JobRecord& kept, const JobRecord& job) {
    bytes_ = bytes_ - cost_of(kept) + cost_of(job);
    kept = job;
  }

  Place forget(Place job) {
    bytes_ -= cost_of(*job);
    by_id_.erase(job->id);
    return jobs_.erase(job);
  }

  void forget_oldest() {
    for (auto job = jobs_.begin(); bytes_ > most_bytes;) job = job->state == "done" ? forget(job) : std::next(job);
  }

  Workers& workers_;
  std::list<JobRecord> jobs_;  // Oldest first.
  std::unordered_map<std::string, Place> by_id_;
  size_t bytes_ = 0;  // Of those that are done.
};

}  // namespace

std::unique_ptr<Ledger> make_memory_ledger(Workers& workers) { return std::make_unique<MemoryLedger>(workers); }

}  // namespace entomb
