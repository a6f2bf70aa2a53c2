#include "sandbox/system/network.hpp"

#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include "sandbox/wire/message.hpp"

namespace entomb::launcher {
namespace {

Try<Fd> bind_to_loopback(int type, uint16_t port) {
  ENTOMB_LET(Fd socket, own(Step::network, ::socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  ENTOMB_TRY(check(Step::network, ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)));
  return socket;
}

}  // namespace

Try<> make_network() {
  ENTOMB_TRY(check(Step::network, ::unshare(CLONE_NEWNET)));
  ENTOMB_LET(const Fd socket, own(Step::network, ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
  ifreq loopback{};
  std::memcpy(loopback.ifr_name, "lo", 3);
  loopback.ifr_flags = IFF_UP;
  return check(Step::network, ::ioctl(socket.get(), SIOCSIFFLAGS, &loopback));
}

Try<Fd> listen_for_proxy() {
  ENTOMB_LET(Fd socket, bind_to_loopback(SOCK_STREAM, wire::proxy_port));
  ENTOMB_TRY(check(Step::network, ::listen(socket.get(), 128)));
  return socket;
}

Try<Fd> listen_for_lookups() { return bind_to_loopback(SOCK_DGRAM, 53); }

Try<> send_sockets(int control) {
  const Fd v4(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const Fd v6(::socket(AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const std::array both{v4.get(), v6.get()};
  const wire::Report report{.kind = wire::Report::Kind::sockets};
  return check(Step::resources, send_message(control, &report, sizeof report,
                                             std::span(both).first(!v4  ? 0
                                                                   : v6 ? 2
                                                                        : 1)));
}

}  // namespace entomb::launcher
