#include "sandbox/init/interception.hpp"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <sys/random.h>

#include <algorithm>
#include <bit>
#include <interception_messages.hpp>

namespace entomb::launcher {
namespace {

// What differs between sandboxes. The mark is on the packets that the supervisor sends, and root inside could set one
// too, so it is a secret.
struct Particulars {
  wire::Ipv4 address;
  uint32_t mark = 0;
};

Try<Fd> open_socket(int family, int type, int protocol) {
  return own(Step::network, ::socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol));
}

template <class Value>
Try<> set_option(const Fd& socket, int level, int name, Value value) {
  return check(Step::network, ::setsockopt(socket.get(), level, name, &value, sizeof value));
}

// The kernel has acted on them when the call returns, and answers only those that have failed.
template <size_t size>
Try<> send_to_kernel(const Fd& socket, std::array<uint8_t, size> messages, const Particulars& own) {
  using Word = std::array<uint8_t, 4>;
  for (size_t at = 0; at < size; at += sizeof(Word)) {
    const auto replace = [place = std::span(messages).subspan(at, sizeof(Word))](Word stand_in, Word value) {
      const bool is_there = std::ranges::equal(place, stand_in);
      if (is_there) std::ranges::copy(value, place.begin());
      return is_there;
    };
    if (!replace(interception_messages::stand_in_for_address, own.address))
      replace(std::bit_cast<Word>(interception_messages::stand_in_for_mark), std::bit_cast<Word>(own.mark));
  }
  ENTOMB_TRY(check(Step::network, ::send(socket.get(), messages.data(), size, 0)));
  struct {
    nlmsghdr header;
    nlmsgerr failure;
  } answer{};
  if (::recv(socket.get(), &answer, sizeof answer, 0) < 0) return success();
  return Failure{Step::network, -answer.failure.error};
}

Try<Fd> open_injector(int family, uint32_t mark) {
  ENTOMB_LET(Fd socket, open_socket(family, SOCK_RAW, IPPROTO_RAW));
  ENTOMB_TRY(set_option(socket, SOL_SOCKET, SO_MARK, mark));
  return socket;
}

// On every address, and for both families if the kernel has IPv6.
Try<Fd> listen_for_intercepted(bool has_ipv6) {
  if (!has_ipv6) return listen_at(INADDR_ANY, wire::interception_port);
  ENTOMB_LET(Fd socket, open_socket(AF_INET6, SOCK_STREAM, 0));
  const sockaddr_in6 address{AF_INET6, htons(wire::interception_port)};
  ENTOMB_TRY(check(Step::network, ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)));
  ENTOMB_TRY(listen_unpaced(socket));
  return socket;
}

Try<Fd> load_rules(const Particulars& own) {
  constexpr int room_for_a_burst = 1 << 20;  // The kernel lowers it to what the host allows.
  ENTOMB_LET(Fd socket, open_socket(AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER));
  ENTOMB_TRY(set_option(socket, SOL_SOCKET, SO_RCVBUF, room_for_a_burst));
  ENTOMB_TRY(send_to_kernel(socket, interception_messages::subscription, own));
  ENTOMB_TRY(send_to_kernel(socket, interception_messages::rules, own));
  return socket;
}

// These settings belong to the namespace. Without the first, the sandbox's own connections would be tracked from their
// second packet on. The others keep a half-closed connection from being forgotten, and a closed one from lingering.
void tune_tcp() {
  constexpr std::pair<const char*, const char*> settings[] = {
      {"loose", "0"}, {"timeout_close_wait", "432000"}, {"timeout_fin_wait", "432000"}, {"timeout_time_wait", "10"}};
  for (const auto& [name, value] : settings)
    (void)write_file(Step::network, AT_FDCWD, Text("/proc/sys/net/netfilter/nf_conntrack_tcp_", name).c_str(), value);
  // So the supervisor soon learns that a program has closed a connection whose server says nothing.
  (void)write_file(Step::network, AT_FDCWD, "/proc/sys/net/ipv4/tcp_fin_timeout", "1");
}

}  // namespace

Try<> intercept_connections(wire::Ipv4 own_address, NetworkSockets& sockets) {
  Particulars own{own_address};
  ENTOMB_TRY(check(Step::network, ::getrandom(&own.mark, sizeof own.mark, GRND_INSECURE)));
  own.mark |= 1;  // Other packets have 0, or the mark of visits.
  ENTOMB_LET(Fd ipv4_injector, open_injector(AF_INET, own.mark));
  Try<Fd> ipv6_injector = open_injector(AF_INET6, own.mark);
  ENTOMB_LET(Fd listener, listen_for_intercepted(static_cast<bool>(ipv6_injector)));
  ENTOMB_LET(sockets[wire::held_packets], load_rules(own));
  tune_tcp();
  sockets[wire::interception_listener] = std::move(listener);
  sockets[wire::ipv4_injector] = std::move(ipv4_injector);
  if (ipv6_injector) sockets[wire::ipv6_injector] = std::move(ipv6_injector.value());
  return success();
}

Try<> route_to_interception(wire::Ipv4 own_address, const NetworkSockets& sockets) {
  ENTOMB_LET(const Fd routing, open_socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
  ENTOMB_TRY(send_to_kernel(routing, interception_messages::ipv4_routes, {own_address}));
  // A host may have IPv6 turned off.
  if (sockets[wire::ipv6_injector]) (void)send_to_kernel(routing, interception_messages::ipv6_routes, {own_address});
  return success();
}

}  // namespace entomb::launcher
