#include "ring/proxy/route.hpp"

#include <netinet/in.h>

#include <algorithm>

#include "core/base/format.hpp"
#include "core/net/endpoint.hpp"
#include "sandbox/wire/network.hpp"

namespace entomb {
namespace {

Address own_address_in(const Gateway& gateway) {
  if (gateway.membership != nullptr) return gateway.membership->own().address;
  return Address::from_v4(wire::address_of_member(1).data());
}

// Where the target is, if it is the sandbox itself. A rule can make a port of the loopback the host's.
std::vector<Address> addresses_if_own(const Gateway& gateway, const Target& target) {
  if (gateway.allowed.names(target)) return {};
  if (target.address) {
    const bool is_own = target.is_loopback() || target.address == own_address_in(gateway);
    return is_own ? std::vector{*target.address} : std::vector<Address>();
  }
  if (target.is_loopback()) return loopback_addresses();
  if (target.host != gateway.hostname) return {};
  return {address_of_hostname(gateway.membership)};
}

// So the server sees which member has called, and takes it for no local peer.
void take_address(Fd& socket, const Address& address) {
  constexpr int on = 1;
  const SocketAddress source({address});
  ::setsockopt(socket.get(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on);
  if (::bind(socket.get(), source.get(), source.size()) < 0) socket.reset();
}

}  // namespace

void Route::find(const Target& asked, Receiver receiver) {
  receiver_ = std::move(receiver);
  const std::string* const name = asked.address ? gateway_.made_up.name_at(*asked.address) : nullptr;
  target_ = name != nullptr ? Target{*name, asked.port} : asked;
  if (auto own = addresses_if_own(gateway_, target_); !own.empty()) return dial_own_server(std::move(own));

  const Groups::Member* const member = gateway_.membership != nullptr ? gateway_.membership->find(target_) : nullptr;
  if (member != nullptr) target_ = {member->hostname, target_.port};
  needs_a_rule_ = member == nullptr;
  if (!is_still_allowed()) return finish(deny(target_.text(), not_among_allowed_targets));
  if (gateway_.traffic.exceeded()) return finish(deny(target_.text(), "the job has reached its traffic limit"));
  if (member != nullptr) return dial_member(*member);
  if (target_.address) return take_addresses(std::vector{*target_.address});
  gateway_.resolver.resolve(target_.host, lifeline_.tie([this](const auto& found) { take_addresses(found); }));
}

// If nothing listens on its loopback, the job probably meant the host's.
void Route::dial_own_server(std::vector<Address> addresses) {
  const auto on_dialed = [this](Result<Fd> server) {
    if (!server && target_.is_loopback()) return finish(deny(target_.text(), not_among_allowed_targets));
    if (!server) return finish(Refusal{false, formatted("{}: {}", target_.text(), server.error().message)});
    finish(Way{std::move(server.value()), gateway_.own_traffic, gateway_.own_traffic.note("", "")});
  };
  gateway_.inside.obtain(lifeline_.tie([this, addresses = std::move(addresses), on_dialed](Inside::Sockets& sockets) {
    dialer_.emplace(gateway_.loop, addresses, target_.port, on_dialed, std::move(sockets));
  }));
}

void Route::dial_member(const Groups::Member& member) {
  const Dialer::Receiver on_dialed = then_connected(gateway_.traffic.note(target_.text(), ""));
  if (member.inside == nullptr) return on_dialed(os_error("cannot connect", ECONNREFUSED));
  visit_ = member.inside->visit();
  member.inside->obtain(lifeline_.tie([this, address = member.address, on_dialed](Inside::Sockets& sockets) {
    take_address(sockets.v4, own_address_in(gateway_));
    dialer_.emplace(gateway_.loop, std::vector{address}, target_.port, on_dialed, std::move(sockets));
  }));
}

// A host behind an upstream proxy often knows no outside names. "public" cannot trust that proxy with one, since it
// might be private there.
void Route::take_addresses(const Result<std::vector<Address>>& found) {
  if (found) {
    auto open = reachable(found.value());
    if (!open) return finish(deny(target_.text(), open.error().message, true));
    addresses_ = std::move(open.value());
    return dial_outside();
  }
  if (gateway_.upstream && gateway_.allowed.names(target_)) {
    addresses_.emplace();
    return dial_outside();
  }
  then_connected(gateway_.traffic.note(target_.text(), ""))(gateway_.why_unresolved(found.error()));
}

// An upstream proxy is for the outside. It gets the name if a rule has that, since its own rules go by names too.
void Route::dial_outside() {
  const std::vector<Address>& addresses = addresses_.value();
  Dialer::Receiver on_dialed = then_connected(gateway_.traffic.note(target_.text(), ""));
  const auto is_global = [](const Address& address) { return scope_of(address) == Scope::global; };
  if (!gateway_.upstream || !std::ranges::all_of(addresses, is_global))
    return void(dialer_.emplace(gateway_.loop, addresses, target_.port, std::move(on_dialed)));
  const auto ipv4 = std::ranges::find_if(addresses, &Address::is_v4);
  const Target asked = gateway_.allowed.names(target_)
                           ? target_
                           : Target::at(ipv4 != addresses.end() ? *ipv4 : addresses[0], target_.port);
  tunnel_.emplace(gateway_.loop, gateway_.resolver, *gateway_.upstream, asked, std::move(on_dialed));
}

Dialer::Receiver Route::then_connected(NetworkUse& use) {
  return [this, &use](Result<Fd> server) {
    if (server) return finish(Way{std::move(server.value()), gateway_.traffic, use});
    gateway_.traffic.note_failure(use, server.error().message);
    finish(Refusal{false, formatted("{}: {}", use.target, use.reason)});
  };
}

Result<std::vector<Address>> Route::reachable(const std::vector<Address>& addresses) const {
  const auto is_hosts_own = [this](const Address& address) { return gateway_.plumbing.host_addresses.has(address); };
  return gateway_.allowed.reachable(target_, addresses, is_hosts_own);
}

bool Route::is_still_allowed() const {
  if (!needs_a_rule_) return true;
  if (!gateway_.allowed.allows(target_)) return false;
  if (!addresses_) return true;
  if (addresses_->empty()) return gateway_.allowed.names(target_);
  const auto open = reachable(*addresses_);
  return open && open.value() == *addresses_;
}

Route::Refusal Route::deny(const std::string& target, const std::string& reason, bool unlisted_address) const {
  gateway_.traffic.note(target, reason).unlisted_address = unlisted_address;
  return {true, formatted("{} is denied: {}", target, reason)};
}

}  // namespace entomb
