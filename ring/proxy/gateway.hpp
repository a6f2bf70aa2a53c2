#pragma once

#include "core/net/upstream_proxy.hpp"
#include "ring/proxy/groups.hpp"
#include "ring/proxy/host_addresses.hpp"
#include "ring/proxy/made_up_addresses.hpp"
#include "ring/proxy/places.hpp"
#include "ring/proxy/pump.hpp"
#include "ring/proxy/resolver.hpp"

namespace entomb {

// What the connections of all sandboxes share. It exists only while one of them needs it.
struct Plumbing {
  static constexpr size_t fds = 3;
  Conduit conduit;
  HostAddresses host_addresses;
};

// The supervisor's part of the sandboxes' networks.
struct Networks {
  Result<std::shared_ptr<Plumbing>> share_plumbing() {
    if (auto shared = plumbing.lock()) return shared;
    ENTOMB_LET(Conduit conduit, Conduit::make());
    auto made = std::make_shared<Plumbing>(Plumbing{std::move(conduit)});
    plumbing = made;
    return made;
  }

  std::optional<UpstreamProxy> upstream;
  Groups groups;
  std::weak_ptr<Plumbing> plumbing;
};

// What one sandbox's connections share. It outlives them.
struct Gateway {
  Loop& loop;
  Plumbing& plumbing;
  const std::optional<UpstreamProxy>& upstream;
  Inside& inside;
  const Groups::Membership* membership;  // Null outside a group.
  std::string hostname;                  // In lower case.
  AllowList allowed;
  Traffic traffic;
  Places places;
  Resolver resolver{loop};
  MadeUpAddresses made_up;
  Traffic own_traffic{unlimited_size, {}};  // What stays inside the sandbox has no limit, and is not reported.

  [[nodiscard]] Error why_unresolved(const Error& error) const {
    return upstream ? error.with_fix("allow it by name, so that the upstream proxy may look it up") : error;
  }
};

}  // namespace entomb
