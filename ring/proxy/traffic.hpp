#pragma once

#include <functional>
#include <list>

#include "core/job/job_result.hpp"

namespace entomb {

// What one job asked of the network, and how many bytes it may still move.
class Traffic {
 public:
  // Any of these may be empty.
  struct Listener {
    std::function<void(const NetworkUse&)> on_new_entry;
    std::function<void(const NetworkUse&)> on_trouble;  // A denial or a failure, each time.
    std::function<void(const char* limit)> on_limit;
  };
  // Of allowed targets, and again of denied ones. The rest share one entry.
  static constexpr size_t most_listed = 256;

  Traffic(Size limit, Listener listener) : left_(limit.bytes), listener_(std::move(listener)) {}

  // Counts a connection. `denial` is empty if it is allowed. The entry lasts as long as this does.
  NetworkUse& note(const std::string& target, const std::string& denial);
  void note_failure(NetworkUse& use, std::string reason) const;
  // A connection has found no place.
  void note_turned_away(std::string why);

  // False, and nothing is counted, if that would pass the limit.
  bool spend(uint64_t bytes, uint64_t& count);
  [[nodiscard]] uint64_t left() const { return left_; }
  [[nodiscard]] bool exceeded() const { return exceeded_; }
  // Adds to `network`, `limits_hit` and `warnings`.
  void report(JobResult& result) const;

 private:
  uint64_t left_;
  Listener listener_;
  bool exceeded_ = false;
  std::string why_turned_away_;
  std::list<NetworkUse> uses_;
};

}  // namespace entomb
