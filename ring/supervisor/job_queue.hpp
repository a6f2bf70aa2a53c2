#pragma once

#include <list>
#include <map>
#include <set>
#include <string>

namespace entomb {

// Who a job queues as.
struct Share {
  std::string name;
  size_t most_running = SIZE_MAX;
};

// One line for each share, so that none can starve another: the share with the fewest running jobs goes next.
template <class Item>
class JobQueue {
 private:
  struct Line {
    std::list<std::pair<uint64_t, Item>> waiting;  // With the order of arrival.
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
    typename std::list<std::pair<uint64_t, Item>>::iterator entry_;
    bool waiting_ = false;
  };

  Place add(const Share& share, Item item) {
    Place place;
    place.line_ = lines_.try_emplace(share.name).first;
    Line& line = place.line_->second;
    line.most_running = share.most_running;
    place.entry_ = line.waiting.emplace(line.waiting.end(), ++arrivals_, std::move(item));
    place.waiting_ = true;
    ++size_;
    return place;
  }

  // Null if no job may start.
  [[nodiscard]] const Item* next() const {
    const Line* best = nullptr;
    const auto rank = [](const Line& line) { return std::pair(line.running, line.waiting.front().first); };
    for (const auto& [name, line] : lines_) {
      if (line.waiting.empty() || line.running >= line.most_running || held_back_.contains(name)) continue;
      if (best == nullptr || rank(line) < rank(*best)) best = &line;
    }
    return best != nullptr ? &best->waiting.front().second : nullptr;
  }

  void start(Place& place) {
    place.line_->second.waiting.erase(place.entry_);
    ++place.line_->second.running;
    place.waiting_ = false;
    --size_;
  }

  // Whether it waits or runs.
  void remove(Place place) {
    if (place.waiting_) start(place);
    Line& line = place.line_->second;
    if (--line.running == 0 && line.waiting.empty()) lines_.erase(place.line_);
  }

  // While a share is held back, none of its jobs starts.
  void hold_back(const std::string& name, bool held) {
    if (held) held_back_.insert(name);
    if (!held) held_back_.erase(name);
  }

  [[nodiscard]] bool is_held_back(const std::string& name) const { return held_back_.contains(name); }
  [[nodiscard]] size_t size() const { return size_; }

 private:
  std::map<std::string, Line> lines_;
  std::set<std::string> held_back_;
  uint64_t arrivals_ = 0;
  size_t size_ = 0;
};

}  // namespace entomb
