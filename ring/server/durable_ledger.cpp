#include "ring/server/journal.hpp"
#include "ring/server/ledger.hpp"

namespace entomb {
namespace {

// Of all results together. They are cut back to the first every few minutes, and never pass the second for longer than
// clients are owed them.
constexpr Size usual_result_bytes = gibibytes(1);
constexpr Size most_result_bytes = gibibytes(4);

// A large result is written a megabyte to a commit, so that other jobs' records need not wait for all of it.
constexpr size_t parts_per_commit = 16;

// Writes, and looks jobs up, through the journal. Whatever may be long is read by a second connection on a thread of
// its own, so that no job waits for a reader.
class DurableLedger final : public Ledger {
 public:
  struct Access {
    Records records;
    std::unique_ptr<Workers> thread;
  };

  DurableLedger(Loop& loop, Supervisor& supervisor, Access writer, Access reader, Duration retention,
                Records::IsOwed is_owed)
      : loop_(loop),
        supervisor_(supervisor),
        retention_(retention),
        is_owed_(std::move(is_owed)),
        reader_(std::move(reader)),
        journal_(loop, std::move(writer.records), std::move(writer.thread),
                 [&supervisor] { return supervisor.queued() > 0; }) {
    expire();
  }

  void claim(const JobRecord& job, std::string if_lost, Done<Earlier> done) override {
    journal_.run(
        [job, if_lost = std::move(if_lost)](Records& records) -> Result<Earlier> {
          ENTOMB_LET(auto earlier, records.claim(job, if_lost));
          ENTOMB_TRY(records.note(claim_event(job, earlier)));
          return earlier;
        },
        std::move(done));
  }

  void finish(const JobRecord& job, const std::vector<AuditEvent>& events, Done<> done) override {
    store_up_to(job.result_parts, job, events, std::move(done));
  }

  void delivered(const std::string&) override {}

  void settle(const std::string& id, ArtifactState state, const AuditEvent& event, Done<bool> done) override {
    journal_.run([id, state, event](Records& records) { return records.settle(id, state, event); }, std::move(done));
  }

  void note(const AuditEvent& event, Done<> done) override {
    journal_.run([event](Records& records) { return records.note(event); }, std::move(done));
  }

  void find(const std::optional<std::string>& principal, const std::string& id, const std::string& key,
            Done<std::optional<JobRecord>> done) override {
    journal_.run([principal, id, key](Records& records) { return records.find(principal, id, key); }, std::move(done));
  }

  PieceSource result_of(const JobRecord& job, const std::string& lane) override {
    struct Reading {
      JobRecord job;
      size_t next_part = 0;
    };
    const auto reading = std::make_shared<Reading>(
        Reading{{.id = job.id, .verdict = job.verdict, .files = job.files, .result_parts = job.result_parts}});
    const auto read_piece = [this, reading]() -> Result<Piece> {
      Piece piece;
      ENTOMB_LET(const size_t count, reader_.records.read_result(reading->job, reading->next_part, piece.text));
      if (count == 0) return result_expired(reading->job);
      reading->next_part += count;
      piece.last = reading->next_part >= reading->job.result_parts;
      return piece;
    };
    return [this, read_piece, lane](TakePiece take) { reader_.thread->run(read_piece, std::move(take), lane); };
  }

  void list(const JobQuery& query, const std::string& lane, Done<std::vector<JobRecord>> done) override {
    read_after_writes([this, query] { return reader_.records.list(query); }, std::move(done), lane);
  }

  void audit(const AuditFilter& filter, size_t most, const std::string& lane,
             Done<Records::AuditStretch> done) override {
    read_after_writes([this, filter, most] { return reader_.records.audit(filter, most); }, std::move(done), lane);
  }

  void charged_events(Done<std::map<std::string, uint64_t>> done) override {
    journal_.run([](Records& records) { return records.charged_events(); }, std::move(done));
  }

  [[nodiscard]] bool durable() const override { return true; }
  [[nodiscard]] bool is_gone() const override { return journal_.is_gone(); }
  [[nodiscard]] bool idle() const override { return journal_.idle(); }

 private:
  // From the last part to the first, which makes the job done.
  void store_up_to(size_t end, const JobRecord& job, const std::vector<AuditEvent>& events, Done<> done) {
    if (end > parts_per_commit) {
      const size_t first = end - parts_per_commit;
      return journal_.run([job, first, end](Records& records) { return records.store_parts(job, first, end); },
                          [this, first, job, events, done = std::move(done)](const Result<>& stored) {
                            stored ? store_up_to(first, job, events, done) : done(stored);
                          });
    }
    journal_.run(
        [this, job, end, events](Records& records) -> Result<> {
          ENTOMB_TRY(records.store_parts(job, 0, end));
          ENTOMB_TRY(records.finish(job));
          for (const AuditEvent& event : events) ENTOMB_TRY(records.note(event));
          ENTOMB_TRY(records.shrink_results(most_result_bytes, is_owed_));
          return success();
        },
        std::move(done));
  }

  // The empty commit also finds out whether the file is still there. A full disk does not stop a read.
  template <class Work, class Answer>
  void read_after_writes(Work work, Answer done, const std::string& lane) {
    journal_.run([](Records&) -> Result<> { return success(); },
                 [this, work = std::move(work), done = std::move(done), lane](const Result<>& committed) {
                   if (!committed && is_gone()) return done(committed.error());
                   reader_.thread->run(work, done, lane);
                 });
  }

  void expire() {
    expire_records();
    supervisor_.workers().run([&store = supervisor_.store()] { return store.expire(); }, [](const Result<>&) {});
    expiry_ = loop_.after(std::chrono::minutes(5), [this] { expire(); });
  }

  // A failure is left to the next round.
  void expire_records() {
    journal_.run(
        [this](Records& records) -> Result<bool> {
          ENTOMB_LET(const bool more, records.expire(retention_, is_owed_));
          return more ? more : records.shrink_results(usual_result_bytes, is_owed_);
        },
        [this](const Result<bool>& more) {
          if (more && more.value()) expire_records();
        });
  }

  Loop& loop_;
  Supervisor& supervisor_;
  const Duration retention_;
  const Records::IsOwed is_owed_;
  Pending expiry_;
  Access reader_;
  Journal journal_;
};

}  // namespace

Result<std::unique_ptr<Ledger>> make_durable_ledger(Loop& loop, Supervisor& supervisor, Records records,
                                                    const StoreOptions& options, Records::IsOwed is_owed) {
  ENTOMB_LET(Records second, Records::open(options.state));
  ENTOMB_LET(auto writing, Workers::create(loop, 1));
  ENTOMB_LET(auto reading, Workers::create(loop, 1));
  return std::unique_ptr<Ledger>(std::make_unique<DurableLedger>(
      loop, supervisor, DurableLedger::Access{std::move(records), std::move(writing)},
      DurableLedger::Access{std::move(second), std::move(reading)}, options.retention, std::move(is_owed)));
}

}  // namespace entomb
