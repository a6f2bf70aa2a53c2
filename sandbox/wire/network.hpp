#pragma once

#include <array>
#include <cstdint>

// The addresses and ports that Entomb has inside a sandbox with a network.
namespace entomb::wire {

// The user `job` cannot bind a port this low, and no usual service has either.
constexpr uint16_t proxy_port = 888;         // On 127.0.0.1.
constexpr uint16_t interception_port = 887;  // Connections that the supervisor has let through are redirected there.

using Ipv4 = std::array<uint8_t, 4>;
using Ipv6 = std::array<uint8_t, 16>;

// No socket is there: the supervisor is handed the queries as packets. So a job can have a name server of its own.
constexpr Ipv4 name_server{127, 0, 0, 11};
constexpr const char* resolver_settings = "nameserver 127.0.0.11\n";

// 198.18.0.0/15 is set aside for tests of networks, so no server has such an address. Its first half is for sandboxes,
// by their number in their group, and its second half for the names that a sandbox has looked up.
constexpr Ipv4 address_of_member(uint16_t number) {
  return {198, 18, static_cast<uint8_t>(number >> 8), static_cast<uint8_t>(number)};
}
constexpr Ipv4 address_of_name(uint16_t number) {
  return {198, 19, static_cast<uint8_t>(number >> 8), static_cast<uint8_t>(number)};
}

// What its host name stands for, unless it is in a group.
constexpr Ipv4 address_of_hostname{127, 0, 1, 1};

// A unique local prefix serves IPv6 likewise. Groups have no IPv6, so every sandbox has the same address.
constexpr Ipv6 own_ipv6_address{0xfd, 0x65, 0x6e, 0x74, 0x6f, 0x6d, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
constexpr Ipv6 ipv6_address_of_name(uint16_t number) {
  Ipv6 address = own_ipv6_address;
  address[13] = 1;
  address[14] = static_cast<uint8_t>(number >> 8);
  address[15] = static_cast<uint8_t>(number);
  return address;
}

// On the sockets through which the supervisor visits a sandbox. No rule makes such a visit go on to the host's
// loopback.
constexpr uint32_t mark_of_visits = 2;

// The sockets that come with a sandbox's first `ready`, in this order. Any tail of them may be missing.
enum NetworkSocket : uint8_t {
  proxy_listener,
  interception_listener,
  held_packets,  // Netlink. It gets each packet that opens a connection, and each query for the name server.
  ipv4_injector,
  ipv6_injector,
  network_socket_count,
};

}  // namespace entomb::wire
