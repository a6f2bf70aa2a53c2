#pragma once

#include <algorithm>
#include <list>
#include <map>
#include <string>

#include "core/text/units.hpp"

namespace entomb {

// Things that are kept in memory for later jobs. Each counts for the principal that added it. When the cache is full,
// the principal that holds the most gives up the thing that was used longest ago.
template <class Thing>
class FairCache {
 public:
  FairCache(Size capacity, size_t most_entries) : capacity_(capacity), most_entries_(most_entries) {}

  // Null if there is none. The pointer lasts until the cache changes.
  Thing* find(const std::string& key) {
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return &found->thing;
  }

  void add(const std::string& key, const std::string& principal, Thing thing, Size size) {
    if (size > capacity_) return;
    entries_.push_front({key, principal, std::move(thing), size.bytes});
    while (evict_one()) {
    }
  }

  void remove(const std::string& key) {
    entries_.remove_if([&](const Entry& entry) { return entry.key == key; });
  }
  void remove_if(const auto& is_unwanted) {
    entries_.remove_if([&](const Entry& entry) { return is_unwanted(entry.thing); });
  }
  void clear() { entries_.clear(); }
  [[nodiscard]] Size capacity() const { return capacity_; }

 private:
  struct Entry {
    std::string key;
    std::string principal;
    Thing thing;
    uint64_t bytes;
  };

  // Does nothing, and returns false, unless the cache holds too much.
  bool evict_one() {
    uint64_t bytes = 0;
    for (const Entry& entry : entries_) bytes += entry.bytes;
    const bool too_large = bytes > capacity_.bytes;
    if (!too_large && entries_.size() <= most_entries_) return false;
    std::map<std::string, uint64_t> held;
    for (const Entry& entry : entries_) held[entry.principal] += too_large ? entry.bytes : 1;
    // From the back, so that of equals the one used longest ago is found first.
    const auto victim = std::ranges::max_element(entries_.rbegin(), entries_.rend(), {},
                                                 [&](const Entry& entry) { return held[entry.principal]; });
    entries_.erase(std::next(victim).base());
    return true;
  }

  Size capacity_;
  size_t most_entries_;
  std::list<Entry> entries_;  // Last used first.
};

}  // namespace entomb
