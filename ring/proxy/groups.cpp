#include "ring/proxy/groups.hpp"

#include "core/base/format.hpp"
#include "core/net/network_order.hpp"
#include "core/text/text.hpp"
#include "sandbox/wire/network.hpp"

namespace entomb {
namespace {

// Programs take an address that ends in one of these for a network's, or for a broadcast.
bool is_odd_number(uint16_t number) { return number % 256 == 0 || number % 256 == 255; }

}  // namespace

Result<std::unique_ptr<Groups::Membership>> Groups::join(const std::string& principal, const std::string& group,
                                                         const std::string& hostname) {
  const std::string name = hostname.empty() ? "" : Target::parse(hostname, 1).value().host;
  const auto entry = groups_.try_emplace({principal, group}).first;
  auto& [members, numbers, last_named] = entry->second;
  if (numbers.contains(name))
    return invalid_field("network.hostname", formatted("the group {} has a {} already", quote(group), quote(name)));
  if (members.size() >= most_members)
    return invalid_field("network.group", formatted("{} has its {} members", quote(group), most_members));
  // A client may still have the address of a member that has left, so one that can be reached gets a new one.
  auto number = static_cast<uint16_t>(name.empty() ? 0 : last_named + 1);
  while (is_odd_number(number) || members.contains(number)) ++number;
  if (!name.empty()) last_named = number;
  members[number] = {name, Address::from_v4(wire::address_of_member(number).data())};
  if (!name.empty()) numbers[name] = number;
  return std::make_unique<Membership>(*this, entry, number);
}

Groups::Membership::~Membership() {
  auto& [members, numbers, last_named] = group_->second;
  numbers.erase(own().hostname);
  members.erase(number_);
  if (members.empty()) groups_.groups_.erase(group_);
}

const Groups::Member* Groups::Membership::find(const Target& target) const {
  const auto& [members, numbers, last_named] = group_->second;
  if (!target.address) {
    const auto named = numbers.find(target.host);
    return named != numbers.end() ? &members.at(named->second) : nullptr;
  }
  const auto found = members.find(number_at<uint16_t>(target.address->own_bytes(), 2));
  const bool is_there = found != members.end() && found->second.address == *target.address;
  return is_there && !found->second.hostname.empty() ? &found->second : nullptr;
}

Address address_of_hostname(const Groups::Membership* membership) {
  return membership != nullptr ? membership->own().address : Address::from_v4(wire::address_of_hostname.data());
}

}  // namespace entomb
