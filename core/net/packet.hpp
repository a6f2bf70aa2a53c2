#pragma once

#include "core/net/endpoint.hpp"

namespace entomb {

// An IP packet that the kernel holds back in a sandbox: the opening of a TCP connection, or a UDP datagram.
struct Packet {
  bool is_tcp = false;
  Endpoint from;
  Endpoint to;
  std::string content;  // The whole TCP segment, or the datagram's data.

  // Unset for any other packet, and for one that is not whole.
  static std::optional<Packet> read(std::string_view bytes);

  // These three give a whole packet. The first is this one again, with the checksum that the loopback had left out.
  [[nodiscard]] std::string resent() const;
  // It makes `connect` fail with ECONNREFUSED.
  [[nodiscard]] std::string refusal() const;
  [[nodiscard]] std::string reply(std::string_view datagram) const;
};

}  // namespace entomb
