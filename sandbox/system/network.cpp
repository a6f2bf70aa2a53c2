#include "sandbox/system/network.hpp"

#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "sandbox/wire/message.hpp"

namespace entomb::launcher {
namespace {

Try<Fd> bind_to(int type, uint32_t host, uint16_t port) {
  ENTOMB_LET(Fd socket, own(Step::network, ::socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
  const sockaddr_in address{AF_INET, htons(port), {htonl(host)}};
  ENTOMB_TRY(check(Step::network, ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)));
  return socket;
}

// With AI_ADDRCONFIG, glibc resolves names only for a family that has an address besides 127.0.0.1 and ::1. So each
// family gets a second one, which leads nowhere either. They are set by ioctl, since a closed netlink socket lingers
// for long enough to be taken for one that a job has left.
Try<> add_second_ipv4_address(const Fd& socket) {
  const sockaddr_in of_host_name{AF_INET, 0, {htonl(0x7f000101)}};  // 127.0.1.1
  ifreq alias{};
  std::memcpy(alias.ifr_name, "lo:1", 5);
  std::memcpy(&alias.ifr_addr, &of_host_name, sizeof of_host_name);
  return check(Step::network, ::ioctl(socket.get(), SIOCSIFADDR, &alias));
}

// The host may lack IPv6, or have it turned off. Then there is no ::1 either.
void add_second_ipv6_address() {
  struct {  // The kernel's in6_ifreq.
    std::array<uint8_t, 16> address{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
    uint32_t prefix_length = 128;
    int interface = 1;  // Always the loopback.
  } link_local;
  const Fd socket(::socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (socket) ::ioctl(socket.get(), SIOCSIFADDR, &link_local);
}

}  // namespace

Try<> make_network() {
  ENTOMB_TRY(check(Step::network, ::unshare(CLONE_NEWNET)));
  return set_up_network();
}

Try<> open_network_to(const wire::Users& users, const Fd& settings) {
  if (users.is_job()) return success();
  ENTOMB_TRY(write_file(Step::network, settings.get(), "net/ipv4/ip_unprivileged_port_start", "0"));
  const Text groups = users.has_range ? Text("0 ", wire::id_count - 1) : Text(users.gid, " ", users.gid);
  return write_file(Step::network, settings.get(), "net/ipv4/ping_group_range", groups.view());
}

Try<> set_up_network() {
  ENTOMB_LET(const Fd socket, own(Step::network, ::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
  ifreq loopback{};
  std::memcpy(loopback.ifr_name, "lo", 3);
  loopback.ifr_flags = IFF_UP;
  ENTOMB_TRY(check(Step::network, ::ioctl(socket.get(), SIOCSIFFLAGS, &loopback)));
  add_second_ipv6_address();
  return add_second_ipv4_address(socket);
}

// The host's congestion control may pace its packets with timers, as BBR does, which only slows a loopback down.
Try<> listen_unpaced(const Fd& socket) {
  constexpr std::string_view always_allowed = "reno";
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, always_allowed.begin(), always_allowed.size());
  return check(Step::network, ::listen(socket.get(), 128));
}

Try<Fd> listen_at(uint32_t address, uint16_t port) {
  ENTOMB_LET(Fd socket, bind_to(SOCK_STREAM, address, port));
  ENTOMB_TRY(listen_unpaced(socket));
  return socket;
}

Try<Fd> listen_for_lookups(uint32_t address) { return bind_to(SOCK_DGRAM, address, 53); }

Try<> send_sockets(int control) {
  const Fd v4(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const Fd v6(::socket(AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  constexpr int on = 1;  // It lets a connection come from the address of another member of the group.
  ::setsockopt(v4.get(), IPPROTO_IP, IP_TRANSPARENT, &on, sizeof on);
  for (const Fd* socket : {&v4, &v6})
    ::setsockopt(socket->get(), SOL_SOCKET, SO_MARK, &wire::mark_of_visits, sizeof wire::mark_of_visits);
  const std::array both{v4.get(), v6.get()};
  const wire::Report report{.kind = wire::Report::Kind::sockets};
  // The supervisor tells them apart by their places, so the second cannot come without the first.
  const std::span made(both.begin(), std::ranges::find(both, -1));
  return check(Step::resources, send_message(control, &report, sizeof report, made));
}

}  // namespace entomb::launcher
