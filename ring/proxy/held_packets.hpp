#pragma once

#include "core/net/packet.hpp"
#include "ring/loop/loop.hpp"

namespace entomb {

// The packets that the kernel holds back in one sandbox, and the way to send packets there.
// sandbox/netfilter/compile_rules.cpp says which are held.
class HeldPackets {
 public:
  struct Sockets {
    Fd log;
    Fd ipv4_injector;
    Fd ipv6_injector;
  };

  // `on_packet` must not destroy this.
  HeldPackets(Loop& loop, Sockets sockets, std::function<void(Packet)> on_packet)
      : loop_(loop), sockets_(std::move(sockets)), on_packet_(std::move(on_packet)) {
    await();
  }
  HeldPackets(const HeldPackets&) = delete;

  // `bytes` is a whole packet for that address. One that is lost is asked for again, as on any network.
  void inject(const Address& to, std::string_view bytes) const;

 private:
  void await();
  void read_some();

  Loop& loop_;
  Sockets sockets_;
  std::function<void(Packet)> on_packet_;
  Pending readable_;
};

}  // namespace entomb
