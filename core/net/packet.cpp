#include "core/net/packet.hpp"

#include <netinet/in.h>

#include <cstring>

#include "core/net/network_order.hpp"

namespace entomb {
namespace {

constexpr size_t ipv4_header_size = 20;
constexpr size_t ipv6_header_size = 40;
constexpr size_t tcp_header_size = 20;
constexpr size_t udp_header_size = 8;

// What the IP header says, and all that follows it.
struct Envelope {
  uint8_t protocol;
  Address from;
  Address to;
  std::string_view segment;
};

std::optional<Envelope> open_ipv4(std::string_view bytes) {
  constexpr uint16_t fragment_bits = 0x3fff;
  const size_t header_size = size_t{4} * (number_at<uint8_t>(bytes, 0) & 0xf);
  if (header_size < ipv4_header_size || header_size > bytes.size() || number_at<uint16_t>(bytes, 2) != bytes.size() ||
      (number_at<uint16_t>(bytes, 6) & fragment_bits) != 0) {
    return std::nullopt;
  }
  return Envelope{number_at<uint8_t>(bytes, 9), Address::from_v4(&bytes[12]), Address::from_v4(&bytes[16]),
                  bytes.substr(header_size)};
}

std::optional<Envelope> open_ipv6(std::string_view bytes) {
  if (bytes.size() != ipv6_header_size + number_at<uint16_t>(bytes, 4)) return std::nullopt;
  Envelope envelope{.protocol = number_at<uint8_t>(bytes, 6), .segment = bytes.substr(ipv6_header_size)};
  std::memcpy(envelope.from.bytes.data(), &bytes[8], envelope.from.bytes.size());
  std::memcpy(envelope.to.bytes.data(), &bytes[24], envelope.to.bytes.size());
  if (envelope.from.is_v4() || envelope.to.is_v4()) return std::nullopt;
  return envelope;
}

// RFC 1071.
uint16_t checksum_of(std::string bytes) {
  bytes.resize((bytes.size() + 1) / 2 * 2);
  uint32_t sum = 0;
  for (size_t at = 0; at < bytes.size(); at += 2) sum += number_at<uint16_t>(bytes, at);
  while (sum > UINT16_MAX) sum = (sum & UINT16_MAX) + (sum >> 16);
  return sum == UINT16_MAX ? UINT16_MAX : static_cast<uint16_t>(~sum);  // In UDP, 0 would stand for none.
}

// The kernel fills in the checksum of an IPv4 header.
std::string wrap(uint8_t protocol, const Address& from, const Address& to, std::string segment) {
  constexpr uint8_t hops = 64;
  const std::string addresses = std::string(from.own_bytes()).append(to.own_bytes());
  const auto size = static_cast<uint16_t>(segment.size());
  const size_t checksum_at = protocol == IPPROTO_TCP ? 16 : 6;
  segment.replace(checksum_at, 2, 2, '\0');
  segment.replace(checksum_at, 2,
                  in_network_order(checksum_of(addresses + in_network_order(uint16_t{protocol}, size) + segment)));
  const std::string header = to.is_v4()
                                 ? in_network_order(uint16_t{0x4500}, static_cast<uint16_t>(ipv4_header_size + size),
                                                    uint32_t{0}, hops, protocol, uint16_t{0})
                                 : in_network_order(uint32_t{6} << 28, size, protocol, hops);
  return header + addresses + segment;
}

}  // namespace

std::optional<Packet> Packet::read(std::string_view bytes) {
  if (bytes.size() < ipv4_header_size) return std::nullopt;
  const auto envelope = number_at<uint8_t>(bytes, 0) >> 4 == 4 ? open_ipv4(bytes) : open_ipv6(bytes);
  if (!envelope) return std::nullopt;
  const auto& [protocol, from, to, segment] = *envelope;
  const bool is_tcp = protocol == IPPROTO_TCP;
  if ((!is_tcp && protocol != IPPROTO_UDP) || segment.size() < (is_tcp ? tcp_header_size : udp_header_size))
    return std::nullopt;
  return Packet{is_tcp,
                {from, number_at<uint16_t>(segment, 0)},
                {to, number_at<uint16_t>(segment, 2)},
                std::string(segment.substr(is_tcp ? 0 : udp_header_size))};
}

std::string Packet::resent() const { return wrap(IPPROTO_TCP, from.address, to.address, content); }

std::string Packet::refusal() const {
  constexpr uint16_t size_and_flags = 0x5014;  // Five words, with RST and ACK.
  const uint32_t acknowledged = number_at<uint32_t>(content, 4) + 1;
  return wrap(
      IPPROTO_TCP, to.address, from.address,
      in_network_order(to.port, from.port, uint32_t{0}, acknowledged, size_and_flags, uint16_t{0}, uint32_t{0}));
}

std::string Packet::reply(std::string_view datagram) const {
  const auto size = static_cast<uint16_t>(udp_header_size + datagram.size());
  return wrap(IPPROTO_UDP, to.address, from.address,
              in_network_order(to.port, from.port, size, uint16_t{0}).append(datagram));
}

}  // namespace entomb
