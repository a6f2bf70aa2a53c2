#include <algorithm>
#include <set>

#include "core/base/format.hpp"
#include "ring/server/ledger.hpp"

namespace entomb {
namespace {

class MemoryLedger final : public Ledger {
 public:
  void claim(const JobRecord& job, std::string, Done<Earlier> done) override {
    if (!job.key.empty()) {
      return done(
          make_error(ErrorCode::invalid_request, "key: needs a server that keeps records; a private one has none"));
    }
    const Place place = jobs_.emplace(++count_, job).first;
    place->second.number = count_;
    by_id_[job.id] = place;
    done(Earlier());
  }

  void finish(const JobRecord& job, const std::vector<AuditEvent>&, Done<> done) override {
    auto& [number, kept] = *by_id_.at(job.id);
    kept = job;
    kept.number = number;
    Share& share = shares_[kept.principal];
    share.jobs.insert(number);
    share.bytes += cost_of(kept);
    bytes_ += cost_of(kept);
    done(success());
    make_room();
  }

  void delivered(const std::string& id) override {
    if (const auto found = by_id_.find(id); found != by_id_.end()) forget(found->second);
  }

  void settle(const std::string& id, ArtifactState state, const AuditEvent&, Done<bool> done) override {
    const auto found = by_id_.find(id);
    if (found == by_id_.end()) return done(true);
    ArtifactState& files = found->second->second.files;
    done(std::exchange(files, std::max(files, state)) < state);
  }

  void note(const AuditEvent&, Done<> done) override { done(success()); }

  void find(const std::optional<std::string>& principal, const std::string& id, const std::string& key,
            Done<std::optional<JobRecord>> done) override {
    const auto found = by_id_.find(id);
    const bool own =
        key.empty() && found != by_id_.end() && (!principal || found->second->second.principal == *principal);
    done(own ? std::optional(found->second->second) : std::nullopt);
  }

  PieceSource result_of(const JobRecord& job, const std::string&) override {
    return [result = job.result, files = job.files, next = std::make_shared<size_t>(0)](const TakePiece& take) {
      Piece piece;
      result->parts()[(*next)++].append_json(piece.text, files);
      piece.last = *next == result->parts().size();
      take(std::move(piece));
    };
  }

  void list(const JobQuery& query, const std::string&, Done<std::vector<JobRecord>> done) override {
    auto job = query.after != 0 ? jobs_.upper_bound(query.after) : jobs_.end();
    for (int64_t passed = 0; query.after == 0 && passed < query.newest && job != jobs_.begin();) {
      if (query.matches((--job)->second)) ++passed;
    }
    std::vector<JobRecord> page;
    for (; job != jobs_.end() && std::ssize(page) < std::min(query.newest, Records::rows_at_once); ++job) {
      if (query.matches(job->second)) page.push_back(job->second);
    }
    done(std::move(page));
  }

  void audit(const AuditFilter&, size_t, const std::string&, Done<Records::AuditStretch> done) override {
    done(make_error(ErrorCode::not_found, "a private server keeps no audit trail"));
  }

  void charged_events(Done<std::map<std::string, uint64_t>> done) override { done(std::map<std::string, uint64_t>()); }

  [[nodiscard]] bool durable() const override { return false; }
  [[nodiscard]] bool is_gone() const override { return false; }
  [[nodiscard]] bool idle() const override { return true; }

 private:
  using Place = std::map<int64_t, JobRecord>::iterator;
  static constexpr size_t most_bytes = size_t{256} << 20;

  // One principal's results.
  struct Share {
    std::set<int64_t> jobs;  // Their numbers.
    size_t bytes = 0;
  };

  static size_t cost_of(const JobRecord& job) {
    return job.result ? sizeof job + sizeof *job.result + job.result_bytes : 0;
  }

  void forget(Place place) {
    const auto& [number, job] = *place;
    if (const auto share = shares_.find(job.principal); share != shares_.end()) {
      share->second.jobs.erase(number);
      share->second.bytes -= cost_of(job);
      if (share->second.jobs.empty()) shares_.erase(share);
    }
    bytes_ -= cost_of(job);
    by_id_.erase(job.id);
    jobs_.erase(place);
  }

  // Whoever holds the most loses its oldest, so a principal within an equal share never loses one to another's flood.
  void make_room() {
    while (bytes_ > most_bytes) {
      const auto largest = std::ranges::max_element(shares_, {}, [](const auto& share) { return share.second.bytes; });
      forget(jobs_.find(*largest->second.jobs.begin()));
    }
  }

  std::map<int64_t, JobRecord> jobs_;  // By number.
  std::unordered_map<std::string, Place> by_id_;
  std::map<std::string, Share> shares_;  // By principal.
  int64_t count_ = 0;
  size_t bytes_ = 0;  // Of those that are done.
};

}  // namespace

std::unique_ptr<Ledger> make_memory_ledger() { return std::make_unique<MemoryLedger>(); }

}  // namespace entomb
