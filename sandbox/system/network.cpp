#include "sandbox/system/network.hpp"

#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include "sandbox/wire/message.hpp"

namespace entomb::launcher {
namespace {

// Every packet shows in `dev`. The rest is what sockets can leave without sending one: counters of failed attempts,
// cached routes, and flow labels, which carry chosen bytes past their owner's death.
constexpr const char* network_state[] = {"dev",           "snmp",      "snmp6",     "netstat",
                                         "ip6_flowlabel", "rt6_stats", "sctp/snmp", "xfrm_stat"};

std::array<char, size_t{24} << 10> when_new;
size_t size_when_new = 0;

// Hands `take` the state piece by piece, while it returns true. Returns whether it took all.
template <class Take>
bool read_state(int folder, const Take& take) {
  std::array<char, 4096> piece;
  for (const char* name : network_state) {
    const Fd file(::openat(folder, name, O_RDONLY | O_CLOEXEC));
    if (!file && errno == ENOENT) continue;
    while (const ssize_t count = ::read(file.get(), piece.data(), piece.size())) {
      if (count < 0 || !take({piece.data(), static_cast<size_t>(count)})) return false;
    }
  }
  return true;
}

// If it cannot be read whole, no namespace is ever reused.
void remember_state(int folder) {
  const bool whole = read_state(folder, [](std::string_view piece) {
    if (piece.size() > when_new.size() - size_when_new) return false;
    std::memcpy(&when_new[size_when_new], piece.data(), piece.size());
    size_when_new += piece.size();
    return true;
  });
  if (!whole) size_when_new = 0;
}

bool looks_new(int folder) {
  std::string_view expected(when_new.data(), size_when_new);
  const auto matches = [&](std::string_view piece) {
    if (!expected.starts_with(piece)) return false;
    expected.remove_prefix(piece.size());
    return true;
  };
  return !expected.empty() && read_state(folder, matches) && expected.empty();
}

Try<Fd> bind_to_loopback(int type, uint16_t port) {
  ENTOMB_LET(Fd socket, own(Step::network, ::socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  ENTOMB_TRY(check(Step::network, ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)));
  return socket;
}

Fd open_network_folder() { return Fd(::open("/proc/self/net", O_PATH | O_CLOEXEC)); }

// One can outlive its job in another's queue.
bool has_no_socket(int folder) {
  constexpr std::string_view none = "sockets: used 0\n";
  std::array<char, none.size()> line{};
  const Fd sockets(::openat(folder, "sockstat", O_RDONLY | O_CLOEXEC));
  return ::read(sockets.get(), line.data(), line.size()) > 0 && std::string_view(line.data(), line.size()) == none;
}

}  // namespace

Try<Fd> make_network() {
  ENTOMB_TRY(check(Step::network, ::unshare(CLONE_NEWNET)));
  ENTOMB_LET(const Fd socket, own(Step::network, ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
  ifreq loopback{};
  std::memcpy(loopback.ifr_name, "lo", 3);
  loopback.ifr_flags = IFF_UP;
  ENTOMB_TRY(check(Step::network, ::ioctl(socket.get(), SIOCSIFFLAGS, &loopback)));
  return own(Step::network, ::ioctl(socket.get(), SIOCGSKNS));
}

Try<> enter_network(const Fd& network, bool remember) {
  ENTOMB_TRY(check(Step::network, ::setns(network.get(), CLONE_NEWNET)));
  if (remember && size_when_new == 0) remember_state(open_network_folder().get());
  return success();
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

void offer_network(int control) {
  const Fd folder = open_network_folder();
  if (!has_no_socket(folder.get()) || !looks_new(folder.get())) return;
  const Fd network(::open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC));
  const wire::Report report{.kind = wire::Report::Kind::untouched};
  send_message(control, &report, sizeof report, std::array{network.get()});
}

}  // namespace entomb::launcher
