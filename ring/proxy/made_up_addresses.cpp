#include "ring/proxy/made_up_addresses.hpp"

#include <algorithm>
#include <vector>

#include "core/net/network_order.hpp"
#include "sandbox/wire/network.hpp"

namespace entomb {
namespace {

Address made_up_address(uint16_t number, bool as_ipv6) {
  return as_ipv6 ? Address{wire::ipv6_address_of_name(number)} : Address::from_v4(wire::address_of_name(number).data());
}

}  // namespace

// The number comes from the name, so an address that was saved in a file is unlikely to stand for another name later.
Address MadeUpAddresses::address_for(const std::string& name, bool as_ipv6) {
  auto known = numbers_.find(name);
  if (known == numbers_.end()) {
    if (entries_.size() >= most) forget_older_half();
    const size_t hash = std::hash<std::string>()(name);
    auto number = static_cast<uint16_t>(hash);
    while (entries_.contains(number)) number = static_cast<uint16_t>(number + ((hash >> 16) | 1));
    entries_[number].name = name;
    known = numbers_.emplace(name, number).first;
  }
  entries_[known->second].last_use = ++uses_;
  return made_up_address(known->second, as_ipv6);
}

const std::string* MadeUpAddresses::name_at(const Address& address) {
  const std::string_view bytes = address.own_bytes();
  const auto found = entries_.find(number_at<uint16_t>(bytes, bytes.size() - 2));
  if (found == entries_.end() || made_up_address(found->first, !address.is_v4()) != address) return nullptr;
  found->second.last_use = ++uses_;
  return &found->second.name;
}

void MadeUpAddresses::forget_older_half() {
  std::vector<std::pair<uint64_t, uint16_t>> by_age;
  by_age.reserve(entries_.size());
  for (const auto& [number, entry] : entries_) by_age.emplace_back(entry.last_use, number);
  std::ranges::sort(by_age);
  by_age.resize(most / 2);
  for (const auto& [last_use, number] : by_age) numbers_.erase(entries_.extract(number).mapped().name);
}

}  // namespace entomb
