#pragma once

#include <list>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "core/base/result.hpp"
#include "core/job/share.hpp"

namespace entomb {

// One line for each share, so that none can starve another: the share with the fewest running jobs goes next.
//
// A helper counts as a job, but goes before the jobs of its own share, and even while that is held back. It finishes
// work that is holding memory and file descriptors, which those jobs may be waiting for.
template <class Item>
class JobQueue {
 private:
  using Waiting = std::list<std::pair<uint64_t, Item>>;  // With the order of arrival.
  struct Line {
    Waiting jobs;
    Waiting helpers;
    size_t running = 0;
    size_t most_running = 0;
  };

 public:
  class Place {
   public:
    [[nodiscard]] bool waiting() const { return waiting_; }

   private:
    friend class JobQueue;
    typename std::map<std::string, Line>::iterator line_;
    typename Waiting::iterator entry_;
    bool is_helper_ = false;
    bool waiting_ = true;
  };
  // What the supervisor has room for.
  struct Room {
    bool for_jobs = true;
    bool for_helpers = true;
  };

  Place add(const Share& share, Item item) { return add(share, std::move(item), false); }
  Place add_helper(const Share& share, Item item) { return add(share, std::move(item), true); }

  // Null if nothing may start.
  [[nodiscard]] const Item* next(Room room) const {
    const Item* best = nullptr;
    std::pair<size_t, uint64_t> best_rank;
    for (const auto& [name, line] : lines_) {
      const bool takes_helper = room.for_helpers && !line.helpers.empty();
      const bool takes_job = room.for_jobs && !line.jobs.empty() && !held_back_.contains(name);
      if (line.running >= line.most_running || !(takes_helper || takes_job)) continue;
      const auto& [arrival, item] = takes_helper ? line.helpers.front() : line.jobs.front();
      const std::pair rank(line.running, arrival);
      if (best != nullptr && best_rank < rank) continue;
      best = &item;
      best_rank = rank;
    }
    return best;
  }

  void start(Place& place) {
    require(std::exchange(place.waiting_, false), "a job left the queue twice");
    Line& line = place.line_->second;
    (place.is_helper_ ? line.helpers : line.jobs).erase(place.entry_);
    ++line.running;
    if (place.is_helper_) ++running_helpers_;
    --size_;
  }

  // Whether it waits or runs.
  void remove(Place place) {
    if (place.waiting_) start(place);
    if (place.is_helper_) --running_helpers_;
    Line& line = place.line_->second;
    if (--line.running == 0 && line.jobs.empty() && line.helpers.empty()) lines_.erase(place.line_);
  }

  // While a share is held back, none of its jobs starts.
  void hold_back(const std::string& name, bool held) {
    if (held) held_back_.insert(name);
    if (!held) held_back_.erase(name);
  }

  [[nodiscard]] bool is_held_back(const std::string& name) const { return held_back_.contains(name); }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] size_t running_helpers() const { return running_helpers_; }

 private:
  Place add(const Share& share, Item item, bool is_helper) {
    const auto [line, is_new] = lines_.try_emplace(share.name);
    // A helper's share is as old as its sandbox, so it must not undo a later policy.
    if (is_new || !is_helper) line->second.most_running = share.most_running;
    Waiting& waiting = is_helper ? line->second.helpers : line->second.jobs;
    Place place;
    place.line_ = line;
    place.entry_ = waiting.emplace(waiting.end(), ++arrivals_, std::move(item));
    place.is_helper_ = is_helper;
    ++size_;
    return place;
  }

  std::map<std::string, Line> lines_;
  std::set<std::string> held_back_;
  uint64_t arrivals_ = 0;
  size_t size_ = 0;
  size_t running_helpers_ = 0;
};

}  // namespace entomb
