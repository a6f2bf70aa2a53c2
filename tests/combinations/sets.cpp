#include "tests/combinations/sets.hpp"

#include <algorithm>
#include <map>
#include <random>

namespace entomb::test::combinations {
namespace {

using Pair = std::pair<Item, Item>;  // The first sorts before the second.

std::vector<Item> items_of(std::initializer_list<Side> sides) {
  std::vector<Item> items;
  for (const Side side : sides) {
    for (const RequestField& field : request_fields()) {
      if (side != Side::command || field.scope == RequestField::Scope::inherited) items.push_back({side, &field});
    }
  }
  return items;
}

Combination with(Combination combination, Item item) {
  combination.add(item);
  return combination;
}

Combination of_pair(RequestKind kind, Pair pair) { return with(with({kind}, pair.first), pair.second); }

std::set<Pair> pairs_among(const std::vector<Item>& items) {
  std::set<Pair> pairs;
  for (size_t i = 0; i < items.size(); ++i) {
    for (size_t k = i + 1; k < items.size(); ++k) pairs.emplace(items[i], items[k]);
  }
  return pairs;
}

// Adds the item that meets the most of `unmet`, unless there is none that fits.
bool grow(Combination& set, const std::map<Item, std::set<Item>>& unmet) {
  std::map<Item, int> gains;
  for (const Item member : set.items) {
    if (!unmet.contains(member)) continue;
    for (const Item other : unmet.at(member)) ++gains[other];
  }
  std::multimap<int, Item, std::greater<>> best_first;
  for (const auto& [item, gain] : gains) best_first.emplace(gain, item);
  for (const auto& [gain, item] : best_first) {
    if (set.items.contains(item) || !with(set, item).shows_every_effect()) continue;
    set.add(item);
    return true;
  }
  return false;
}

// Makes combinations that hold all of the pairs between them.
Combinations cover(RequestKind kind, const std::set<Pair>& pairs, size_t most) {
  Combinations sets;
  std::map<Item, std::set<Item>> unmet;
  for (const auto& [first, second] : pairs) {
    Combination pair = of_pair(kind, {first, second});
    if (most > 2 && pair.shows_every_effect()) {
      unmet[first].insert(second);
      unmet[second].insert(first);
    } else {
      sets.push_back(std::move(pair));
    }
  }
  for (auto& [item, others] : unmet) {
    while (!others.empty()) {
      Combination set = of_pair(kind, {item, *others.begin()});
      while (set.items.size() < most && grow(set, unmet)) {
      }
      for (const Item member : set.items) {
        if (unmet.contains(member))
          std::erase_if(unmet.at(member), [&](Item other) { return set.items.contains(other); });
      }
      sets.push_back(std::move(set));
    }
  }
  return sets;
}

bool is_costly(Item item) { return plain_entry(*item.field).contains("costly"); }

}  // namespace

Combinations pairs_in_a_job(size_t most) {
  std::set<Pair> cheap;
  std::set<Pair> costly;
  for (const Pair& pair : pairs_among(items_of({Side::own})))
    (is_costly(pair.first) || is_costly(pair.second) ? costly : cheap).insert(pair);
  Combinations sets = cover(RequestKind::job, cheap, 2);
  std::ranges::move(cover(RequestKind::job, costly, most), std::back_inserter(sets));
  return sets;
}

Combinations pairs_with_a_partner(size_t most) {
  std::set<Pair> pairs = pairs_among(items_of({Side::own, Side::partner}));
  std::erase_if(pairs, [](const Pair& pair) { return pair.second.side == Side::own; });
  return cover(RequestKind::job, pairs, most);
}

Combinations pairs_in_a_sandbox(size_t most) {
  std::set<Pair> pairs = pairs_among(items_of({Side::own, Side::command}));
  std::erase_if(pairs, [](const Pair& pair) { return pair.first.field == pair.second.field; });
  return cover(RequestKind::sandbox, pairs, most);
}

Combinations remembered_sets() {
  std::map<std::string, Item> by_name;
  for (const Item item : items_of({Side::own, Side::partner})) by_name.emplace(item.name(), item);
  Combinations sets;
  for (const json::value& names : entries_file().at("remembered").as_array()) {
    Combination& set = sets.emplace_back();
    for (const json::value& name : names.as_array()) set.add(by_name.at(name.as_string().c_str()));
  }
  return sets;
}

Combinations sample_of_larger_sets(uint64_t seed, size_t count) {
  const std::pair<RequestKind, std::vector<Item>> choices[] = {
      {RequestKind::job, items_of({Side::own})},
      {RequestKind::job, items_of({Side::own, Side::partner})},
      {RequestKind::sandbox, items_of({Side::own, Side::command})}};
  std::mt19937_64 random(seed);
  Combinations sets;
  while (sets.size() < count) {
    const auto& [kind, items] = choices[sets.size() % std::size(choices)];
    const size_t size = 3 + random() % 14;
    Combination set{kind};
    while (set.items.size() < size) {
      const Combination larger = with(set, items[random() % items.size()]);
      const bool is_last = larger.items.size() >= size;
      if (larger.shows_every_effect() || (is_last && !larger.causes_of_refusal().empty())) set = larger;
    }
    sets.push_back(std::move(set));
  }
  return sets;
}

}  // namespace entomb::test::combinations
