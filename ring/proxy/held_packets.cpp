#include "ring/proxy/held_packets.hpp"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/netlink.h>

#include <cstring>

namespace entomb {
namespace {

// The kernel sends each packet in a message of its own.
std::string_view packet_in(std::string_view message) {
  message.remove_prefix(std::min(message.size(), sizeof(nlmsghdr) + sizeof(nfgenmsg)));
  for (nlattr attribute{}; message.size() >= sizeof attribute;) {
    std::memcpy(&attribute, message.data(), sizeof attribute);
    if (attribute.nla_len < sizeof attribute) break;
    if (attribute.nla_type == NFULA_PAYLOAD)
      return message.substr(sizeof attribute, attribute.nla_len - sizeof attribute);
    message.remove_prefix(std::min<size_t>(message.size(), NLMSG_ALIGN(attribute.nla_len)));
  }
  return {};
}

}  // namespace

void HeldPackets::await() {
  readable_ = loop_.when_readable(sockets_.log.get(), [this] { read_some(); });
}

// Only a few in each turn, so that a flood delays nothing else.
void HeldPackets::read_some() {
  std::array<char, 4096> message;
  for (int count = 0; count < 16; ++count) {
    const ssize_t size = ::recv(sockets_.log.get(), message.data(), message.size(), 0);
    if (size < 0) break;
    if (auto packet = Packet::read(packet_in({message.begin(), message.begin() + size})))
      on_packet_(std::move(*packet));
  }
  await();
}

void HeldPackets::inject(const Address& to, std::string_view bytes) const {
  const SocketAddress destination({to});
  const Fd& injector = to.is_v4() ? sockets_.ipv4_injector : sockets_.ipv6_injector;
  ::sendto(injector.get(), bytes.data(), bytes.size(), MSG_DONTWAIT, destination.get(), destination.size());
}

}  // namespace entomb
