#include "ring/proxy/forward.hpp"

#include <netinet/in.h>

#include "core/base/format.hpp"
#include "core/net/endpoint.hpp"
#include "ring/proxy/dialer.hpp"

namespace entomb {
namespace {

uint16_t bound_port_of(const Fd& socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

}  // namespace

class Forward::InwardSession final : public Session {
 public:
  InwardSession(Forward& forward, Fd client) : forward_(forward) { client_ = std::move(client); }

  void start() override {
    dial(loopback_addresses(), [this] { dial({forward_.parts_.address_of_hostname}, [this] { end(); }); });
  }

 private:
  void dial(const std::vector<Address>& addresses, const Loop::Callback& otherwise) {
    const auto on_dialed = [this, otherwise](Result<Fd> server) {
      server ? relay(std::move(server.value())) : otherwise();
    };
    forward_.parts_.inside.obtain(lifeline_.tie([this, addresses, on_dialed](Inside::Sockets& sockets) {
      dialer_.emplace(forward_.parts_.loop, addresses, forward_.port_, on_dialed, std::move(sockets));
    }));
  }

  void relay(Fd server) {
    server_ = std::move(server);
    join({forward_.parts_.loop, forward_.parts_.conduit, forward_.traffic_});
    flow_both_ways(forward_.traffic_.note("", ""));
  }

  Forward& forward_;
  std::optional<Dialer> dialer_;
  Lifeline lifeline_;
};

Result<std::unique_ptr<Forward>> Forward::start(const Parts& parts, uint16_t local_port, uint16_t port) {
  // With the fds of one connection, so that it can always serve one.
  std::optional<Ticket> fds = parts.lender(1 + Places::fds_of_one);
  if (!fds)
    return make_error(ErrorCode::queue_full, "the supervisor is out of file descriptors")
        .with_fix("raise its ulimit -n");
  constexpr int on = 1;
  Fd listener(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const SocketAddress address({loopback_addresses().front(), local_port});
  if (!listener || ::setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
      ::bind(listener.get(), address.get(), address.size()) < 0 || ::listen(listener.get(), SOMAXCONN) < 0) {
    const int error = errno;
    return os_error(formatted("cannot listen on 127.0.0.1:{}", local_port), error);
  }
  return std::make_unique<Forward>(parts, std::move(listener), std::move(*fds), port);
}

Forward::Forward(const Parts& parts, Fd listener, Ticket fds, uint16_t port)
    : parts_(parts),
      port_(port),
      local_port_(bound_port_of(listener)),
      fds_(std::move(fds)),
      visit_(parts.inside.visit()),
      places_(parts.loop, parts.most_connections, 1, parts.lender),
      acceptor_(parts.loop, std::move(listener), places_,
                {[this](Fd client, Ticket place) {
                   sessions_.start(std::make_unique<InwardSession>(*this, std::move(client)), std::move(place));
                 },
                 [](const Fd&) {}}) {}

}  // namespace entomb
