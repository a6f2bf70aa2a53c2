#include "ring/server/listings.hpp"

#include "ring/server/protocol.hpp"

namespace entomb {
namespace {

class ArrayInPieces {
 public:
  void add(const json::object& item) { text_.append(count_++ == 0 ? "" : ",").append(json_text(item)); }
  // What was added since the piece before.
  Piece take(bool last) { return {std::exchange(text_, {}).append(last ? "]" : ""), last}; }
  [[nodiscard]] size_t count() const { return count_; }

 private:
  std::string text_ = "[";
  size_t count_ = 0;
};

}  // namespace

PieceSource list_jobs(JobBook& book, JobQuery query, const std::string& lane) {
  return [&book, lane, rest = std::make_shared<JobQuery>(std::move(query)),
          array = std::make_shared<ArrayInPieces>()](const TakePiece& take) {
    book.list(*rest, lane, [rest, array, take](const Result<std::vector<JobRecord>>& jobs) {
      if (!jobs) return take(jobs.error());
      for (const JobRecord& job : jobs.value()) {
        array->add(as_listed(job));
        rest->after = job.number;
        --rest->newest;
      }
      take(array->take(std::ssize(jobs.value()) < Records::rows_at_once));
    });
  };
}

// A hundred at a time, so that a large farm's answer keeps the loop from nothing else.
PieceSource list_activity(Supervisor& supervisor, JobBook& book, std::vector<std::string> ids) {
  struct Listing {
    std::deque<std::string> ids;
    ArrayInPieces array;
    Ticket look;
  };
  const auto listing = std::make_shared<Listing>(Listing{{ids.begin(), ids.end()}});
  return [&supervisor, &book, listing](const TakePiece& take) {
    const auto end = listing->ids.begin() + std::min<ssize_t>(std::ssize(listing->ids), Records::rows_at_once);
    std::vector<std::string> next(listing->ids.begin(), end);
    listing->ids.erase(listing->ids.begin(), end);
    listing->look = supervisor.look_at(std::move(next), [&book, &own = *listing, take](const auto& seen) {
      for (const Activity& now : seen) {
        if (const JobRecord* job = book.live_record(now.id)) own.array.add(to_json(*job, now));
      }
      take(own.array.take(own.ids.empty()));
    });
  };
}

PieceSource list_events(JobBook& book, AuditFilter filter, const std::string& lane) {
  return [&book, lane, rest = std::make_shared<AuditFilter>(std::move(filter)),
          array = std::make_shared<ArrayInPieces>()](const TakePiece& take) {
    const size_t most = std::min<size_t>(Records::rows_at_once, Records::page_size - array->count());
    book.ledger().audit(*rest, most, lane, [rest, array, take](const Result<Records::AuditStretch>& stretch) {
      if (!stretch) return take(stretch.error());
      const auto& [events, go_on_after] = stretch.value();
      for (const AuditEvent& event : events) array->add(as_listed(event));
      rest->after = go_on_after.value_or(0);
      take(array->take(!go_on_after || array->count() == Records::page_size));
    });
  };
}

}  // namespace entomb
