#pragma once

#include <mutex>
#include <unordered_map>

#include "core/store/records.hpp"
#include "ring/loop/lifeline.hpp"

namespace entomb {

// Results that the server cannot let go of yet: those that wait in memory to be recorded, and recorded ones that a
// client is still to be sent. While a principal has too much of either, its next jobs are held back.
class ResultHolds {
 public:
  // Ends the hold when it is destroyed, which must be on the loop. It may outlive this.
  using Hold = std::shared_ptr<void>;
  using OnChange = std::function<void(const std::string& principal, bool held_back)>;

  explicit ResultHolds(OnChange on_change) : on_change_(std::move(on_change)) {}

  [[nodiscard]] Hold until_recorded(const std::string& principal, uint64_t bytes);
  // The job counts once, however many clients are owed its result.
  [[nodiscard]] Hold until_sent(const JobRecord& job);

  // Any thread may ask.
  [[nodiscard]] bool is_owed(const std::string& id) const;
  [[nodiscard]] bool is_held_back(const std::string& principal) const;

 private:
  struct Load {
    int64_t unrecorded = 0;
    int64_t unsent = 0;
  };
  void add(const std::string& principal, Load more);

  OnChange on_change_;
  std::map<std::string, Load> loads_;
  mutable std::mutex mutex_;  // For owed_.
  std::unordered_map<std::string, std::weak_ptr<void>> owed_;
  Lifeline lifeline_;
};

}  // namespace entomb
