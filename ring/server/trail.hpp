#pragma once

#include "ring/server/ledger.hpp"

namespace entomb {

// The way into the audit trail. Rows are never dropped to make room, so this bounds how many a client can cause.
class Trail {
 public:
  // Gets each event once it is on disk, or once the disk has refused it.
  using Listener = std::function<void(const AuditEvent&)>;
  using Done = Ledger::Done<>;

  // `charged` is how many events each principal has in the ledger already.
  Trail(Loop& loop, Ledger& ledger, Listener listener, std::map<std::string, uint64_t> charged = {});

  void note(const AuditEvent& event, Done done = {});
  // For an event that the ledger has written together with a change to a record.
  void was_noted(const AuditEvent& event);

  // Notes a refused call; or, if its caller has had many refused of late, only counts it. Callers who are not `known`
  // to the policy are counted together, since one user can have many uids.
  void note_refusal(AuditEvent event, bool known, Done done);
  // Writes a row for each such count.
  void write_counts();

  // Fails once a principal has `most` events in the trail.
  [[nodiscard]] Result<> check_share(const std::string& principal, uint64_t most) const;

  // For what must get on record though the disk is full now: calls `attempt` again until it gives any other outcome.
  // One with the same `key` as one that is waiting is left out.
  void insist(const std::string& key, std::function<void(Done)> attempt);

 private:
  struct Refusals {
    uint64_t listed = 0;
    uint64_t counted = 0;
    Caller last;
  };
  void each_minute();
  void try_next();

  Loop& loop_;
  Ledger& ledger_;
  Listener listener_;
  std::map<int64_t, Refusals> refusals_;  // By uid.
  std::map<std::string, uint64_t> charged_;
  uint64_t minutes_ = 0;
  std::deque<std::pair<std::string, std::function<void(Done)>>> overdue_;
  std::set<std::string> overdue_keys_;
  Pending next_minute_;
  Pending next_try_;
};

}  // namespace entomb
