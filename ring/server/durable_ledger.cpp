#include "ring/server/journal.hpp"
#include "ring/server/ledger.hpp"
#include "ring/server/protocol.hpp"

namespace entomb {
namespace {

class DurableLedger final : public Ledger {
 public:
  DurableLedger(Loop& loop, Supervisor& supervisor, Records records, std::unique_ptr<Workers> thread,
                Duration retention)
      : loop_(loop),
        supervisor_(supervisor),
        retention_(retention),
        journal_(loop, std::move(records), std::move(thread), [&supervisor] { return supervisor.queued() > 0; }) {
    expire();
  }

  void claim(const JobRecord& job, Done<Earlier> done) override {
    journal_.run(
        [job](Records& records) -> Result<Earlier> {
          ENTOMB_LET(auto earlier, records.claim(job));
          ENTOMB_TRY(records.note(claim_event(job, earlier)));
          return earlier;
        },
        std::move(done));
  }

  void finish(const JobRecord& job, const std::shared_ptr<const JobResult>& result,
              const std::vector<AuditEvent>& events, Done<JobRecord> done) override {
    journal_.run(
        [job, result, events](Records& records) -> Result<JobRecord> {
          JobRecord ended = with_result(job, *result);
          ENTOMB_TRY(records.finish(ended));
          for (const AuditEvent& event : events) ENTOMB_TRY(records.note(event));
          return ended;
        },
        std::move(done));
  }

  void delivered(const std::string&) override {}

  void settle(const JobRecord& job, ArtifactState state, const AuditEvent& event, Done<> done) override {
    journal_.run([job, state, event](Records& records) { return records.settle(job, state, event); }, std::move(done));
  }

  void note(const std::shared_ptr<const AuditEvent>& event, Done<> done) override {
    journal_.run([event](Records& records) { return records.note(*event); }, std::move(done));
  }

  void find(const std::string& principal, const std::string& id, const std::string& key,
            Done<std::optional<JobRecord>> done) override {
    journal_.run([principal, id, key](Records& records) { return records.find(principal, id, key); }, std::move(done));
  }

  void list(const std::string& principal, int64_t count, Done<std::vector<JobRecord>> done) override {
    journal_.run([principal, count](Records& records) { return records.list(principal, count); }, std::move(done));
  }

  void audit(const AuditFilter& filter, Done<std::string> done) override {
    journal_.run(
        [filter](Records& records) -> Result<std::string> {
          ENTOMB_LET(const auto events, records.audit(filter));
          json::array page;
          for (const AuditEvent& event : events)
            page.emplace_back(to_json(event)).get_object()["sequence"] = event.sequence;
          return json_text(page);
        },
        std::move(done));
  }

  [[nodiscard]] bool durable() const override { return true; }
  [[nodiscard]] bool idle() const override { return journal_.idle(); }

 private:
  // A failure is left to the next round.
  void expire() {
    journal_.run([retention = retention_](Records& records) { return records.expire(retention); },
                 [](const Result<>&) {});
    supervisor_.workers().run([&store = supervisor_.store()] { return store.expire(); }, [](const Result<>&) {});
    expiry_ = loop_.after(std::chrono::minutes(5), [this] { expire(); });
  }

  Loop& loop_;
  Supervisor& supervisor_;
  Duration retention_;
  Pending expiry_;
  Journal journal_;
};

}  // namespace

Result<std::unique_ptr<Ledger>> make_durable_ledger(Loop& loop, Supervisor& supervisor, Records records,
                                                    Duration retention) {
  ENTOMB_LET(auto thread, Workers::create(loop, 1));
  return std::unique_ptr<Ledger>(
      std::make_unique<DurableLedger>(loop, supervisor, std::move(records), std::move(thread), retention));
}

}  // namespace entomb
