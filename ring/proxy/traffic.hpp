#pragma once

#include <functional>
#include <list>

#include "core/job/job_result.hpp"

namespace entomb {

// What one job asked of the network, and how many bytes it may still move.
class Traffic {
 public:
  // Hears of each connection, which its entry has just counted.
  using Listener = std::function<void(const NetworkUse&)>;
  // Of allowed targets, and again of denied ones. The rest share one entry.
  static constexpr size_t most_listed = 256;

  Traffic(Size limit, Listener listener) : left_(limit.bytes), listener_(std::move(listener)) {}

  // Counts a connection. `denial` is empty if it is allowed. The entry lasts as long as this does.
  NetworkUse& note(const std::string& target, const std::string& denial);

  // False, and nothing is counted, if that would pass the limit.
  bool spend(uint64_t bytes, uint64_t& count);
  [[nodiscard]] uint64_t left() const { return left_; }
  [[nodiscard]] bool exceeded() const { return exceeded_; }
  [[nodiscard]] const std::list<NetworkUse>& uses() const { return uses_; }

 private:
  uint64_t left_;
  Listener listener_;
  bool exceeded_ = false;
  std::list<NetworkUse> uses_;
};

}  // namespace entomb
