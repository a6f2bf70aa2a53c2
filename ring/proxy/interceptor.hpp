#pragma once

#include <set>

#include "ring/proxy/held_packets.hpp"
#include "ring/proxy/name_server.hpp"
#include "ring/proxy/session.hpp"

namespace entomb {

// Serves the programs that know of no proxy. The kernel holds the first packet of each connection until the supervisor
// has reached the target. So `connect` succeeds only if the server has accepted, and fails at once if it is denied.
class Interceptor {
 public:
  // The sessions that it adds must end before it does.
  Interceptor(Gateway& gateway, Sessions& sessions, Fd listener, HeldPackets::Sockets sockets);

 private:
  class DirectSession;

  void take_packet(Packet packet);
  void refuse(const Packet& opening) const { packets_.inject(opening.from.address, opening.refusal()); }
  void listen();
  // Returns whether there was one.
  bool accept();

  Gateway& gateway_;
  Sessions& sessions_;
  Fd listener_;
  HeldPackets packets_;
  NameServer names_;
  std::set<std::pair<Endpoint, Endpoint>> held_;  // By source and destination. The kernel repeats a first packet.
  // Those whose packet has been let through, by its destination. Redirecting it may change its source.
  std::multimap<Endpoint, DirectSession*> expected_;
  Pending next_;
};

}  // namespace entomb
