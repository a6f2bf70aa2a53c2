#pragma once

#include "ring/proxy/dialer.hpp"
#include "ring/proxy/gateway.hpp"
#include "ring/proxy/tunnel.hpp"

namespace entomb {

// Judges one target of a sandbox's, and connects to it. Every connection that leaves a sandbox comes this way.
class Route {
 public:
  struct Way {
    Fd server;
    Traffic& traffic;
    NetworkUse& use;
  };
  struct Refusal {
    bool is_denial = false;  // If not, the target is allowed, and could not be reached.
    std::string text;
  };
  // It may be called at once, and may destroy the route.
  using Receiver = std::function<void(Result<Way, Refusal>)>;

  explicit Route(Gateway& gateway) : gateway_(gateway) {}
  Route(const Route&) = delete;

  void find(const Target& asked, Receiver receiver);
  // For a client that has asked for something that is no target.
  Refusal deny(const std::string& target, const std::string& reason, bool unlisted_address = false) const;
  // Under the rules as they are now.
  [[nodiscard]] bool is_still_allowed() const;

 private:
  void dial_own_server(std::vector<Address> addresses);
  void dial_member(const Groups::Member& member);
  void take_addresses(const Result<std::vector<Address>>& found);
  void dial_outside();
  [[nodiscard]] Result<std::vector<Address>> reachable(const std::vector<Address>& addresses) const;
  Dialer::Receiver then_connected(NetworkUse& use);
  void finish(Result<Way, Refusal> outcome) { std::exchange(receiver_, {})(std::move(outcome)); }

  Gateway& gateway_;
  Receiver receiver_;
  Target target_;
  bool needs_a_rule_ = false;
  // Those that it may be connected to. With none, the upstream proxy is to look the name up.
  std::optional<std::vector<Address>> addresses_;
  Ticket visit_;
  std::optional<Dialer> dialer_;
  std::optional<Tunnel> tunnel_;
  Lifeline lifeline_;
};

}  // namespace entomb
