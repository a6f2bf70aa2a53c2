#include "ring/server/result_holds.hpp"

namespace entomb {
namespace {

constexpr int64_t most_unrecorded = int64_t{64} << 20;  // In memory.
constexpr int64_t most_unsent = int64_t{1} << 30;       // On disk, but for a private server's.

}  // namespace

ResultHolds::Hold ResultHolds::until_recorded(const std::string& principal, uint64_t bytes) {
  const auto size = static_cast<int64_t>(bytes);
  add(principal, {.unrecorded = size});
  return {nullptr, lifeline_.tie([this, principal, size](void*) { add(principal, {.unrecorded = -size}); })};
}

ResultHolds::Hold ResultHolds::until_sent(const JobRecord& job) {
  const std::lock_guard lock(mutex_);
  std::weak_ptr<void>& shared = owed_[job.id];
  if (!shared.expired()) return shared.lock();
  const auto size = static_cast<int64_t>(job.result_bytes);
  add(job.principal, {.unsent = size});
  Hold hold(nullptr, lifeline_.tie([this, id = job.id, principal = job.principal, size](void*) {
    add(principal, {.unsent = -size});
    const std::lock_guard erasing(mutex_);
    owed_.erase(id);
  }));
  shared = hold;
  return hold;
}

bool ResultHolds::is_owed(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  return owed_.contains(id);
}

bool ResultHolds::is_held_back(const std::string& principal) const {
  const auto load = loads_.find(principal);
  return load != loads_.end() && (load->second.unrecorded > most_unrecorded || load->second.unsent > most_unsent);
}

void ResultHolds::add(const std::string& principal, Load more) {
  const bool before = is_held_back(principal);
  Load& load = loads_[principal];
  load.unrecorded += more.unrecorded;
  load.unsent += more.unsent;
  if (load.unrecorded == 0 && load.unsent == 0) loads_.erase(principal);
  if (is_held_back(principal) != before) on_change_(principal, !before);
}

}  // namespace entomb
