#pragma once

#include <algorithm>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "core/text/units.hpp"

namespace entomb {

// Things that are kept in memory for later jobs. Each counts for the principal that added it. When the cache is full,
// the principal that holds the most gives up the thing that was used longest ago.
template <class Thing>
class FairCache {
 public:
  struct Entry {
    std::string key;
    std::string principal;
    Thing thing;
    uint64_t bytes;
  };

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
  void clear() { entries_.clear(); }
  [[nodiscard]] Size capacity() const { return capacity_; }
  // Last used first.
  [[nodiscard]] const std::list<Entry>& entries() const { return entries_; }

  // What would be the first to go, if a thing of this size were added for the principal. Null if there is room.
  [[nodiscard]] const Entry* next_victim(const std::string& principal, Size size) const {
    const auto victim = find_victim({{principal, size.bytes}});
    return victim == entries_.end() ? nullptr : &*victim;
  }

 private:
  // Does nothing, and returns false, unless the cache holds too much.
  bool evict_one() {
    const auto victim = find_victim({});
    if (victim == entries_.end()) return false;
    entries_.erase(victim);
    return true;
  }

  // `sizes` are those of things that are about to be added, with their principals.
  [[nodiscard]] auto find_victim(std::vector<std::pair<std::string_view, uint64_t>> sizes) const {
    for (const Entry& entry : entries_) sizes.emplace_back(entry.principal, entry.bytes);
    uint64_t total = 0;
    for (const auto& [principal, bytes] : sizes) total += bytes;
    const bool too_large = total > capacity_.bytes;
    if (entries_.empty() || (!too_large && sizes.size() <= most_entries_)) return entries_.end();
    std::map<std::string_view, uint64_t> held;
    for (const auto& [principal, bytes] : sizes) held[principal] += too_large ? bytes : 1;
    // From the back, so that of equals the one used longest ago is found first.
    const auto victim = std::ranges::max_element(entries_.rbegin(), entries_.rend(), {},
                                                 [&](const Entry& entry) { return held[entry.principal]; });
    return std::next(victim).base();
  }

  Size capacity_;
  size_t most_entries_;
  std::list<Entry> entries_;
};

}  // namespace entomb
