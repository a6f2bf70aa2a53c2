#include "ring/proxy/interceptor.hpp"

#include <netinet/in.h>

#include "ring/proxy/route.hpp"

namespace entomb {
namespace {

// Unset if the connection was not redirected.
std::optional<Endpoint> original_destination(const Fd& client, const Endpoint& peer) {
  constexpr int original_dst = 80;  // SO_ORIGINAL_DST, for both families. Its header conflicts with libc's.
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  if (::getsockopt(client.get(), peer.address.is_v4() ? SOL_IP : SOL_IPV6, original_dst, &address, &size) < 0)
    return std::nullopt;
  return Endpoint::from(reinterpret_cast<const sockaddr*>(&address));
}

}  // namespace

class Interceptor::DirectSession final : public Session {
 public:
  DirectSession(Interceptor& interceptor, Packet opening)
      : interceptor_(interceptor), opening_(std::move(opening)), route_(interceptor.gateway_) {}
  ~DirectSession() override {
    if (client_) return;
    stop_waiting();
    interceptor_.refuse(opening_);
  }

  void start() override {
    route_.find(Target::at(opening_.to.address, opening_.to.port),
                [this](Result<Route::Way, Route::Refusal> way) { way ? let_through(std::move(way.value())) : end(); });
  }

  void judge_again() override {
    if (!route_.is_still_allowed()) end();
  }

  void take_client(Fd client) {
    stop_waiting();
    client_ = std::move(client);
    join({interceptor_.gateway_.loop, interceptor_.gateway_.plumbing.conduit, interceptor_.gateway_.traffic});
    flow_both_ways(*use_);
  }

 private:
  // The handshake is usually over when the packet has been sent. If none follows, the client has given up.
  void let_through(Route::Way way) {
    server_ = std::move(way.server);
    use_ = &way.use;
    expected_ = interceptor_.expected_.emplace(opening_.to, this);
    patience_ = interceptor_.gateway_.loop.after(std::chrono::seconds(1), [this] { end(); });
    interceptor_.packets_.inject(opening_.to.address, opening_.resent());
    interceptor_.accept();
  }

  void stop_waiting() {
    patience_.reset();
    interceptor_.held_.erase({opening_.from, opening_.to});
    if (expected_) interceptor_.expected_.erase(*std::exchange(expected_, {}));
  }

  Interceptor& interceptor_;
  Packet opening_;
  Route route_;
  NetworkUse* use_ = nullptr;
  std::optional<std::multimap<Endpoint, DirectSession*>::iterator> expected_;
  Pending patience_;
};

Interceptor::Interceptor(Gateway& gateway, Sessions& sessions, Fd listener, HeldPackets::Sockets sockets)
    : gateway_(gateway),
      sessions_(sessions),
      listener_(std::move(listener)),
      packets_(gateway.loop, std::move(sockets), [this](Packet packet) { take_packet(std::move(packet)); }),
      names_(gateway) {
  listen();
}

void Interceptor::take_packet(Packet packet) {
  if (!packet.is_tcp) {
    const std::string query = std::exchange(packet.content, {});
    return names_.answer(query, [this, packet](const std::string& message) {
      packets_.inject(packet.from.address, packet.reply(message));
    });
  }
  // That is a closed port of the sandbox's own, and no denial.
  const Target target = Target::at(packet.to.address, packet.to.port);
  if (target.is_loopback() && !gateway_.allowed.names(target)) return refuse(packet);
  if (!held_.emplace(packet.from, packet.to).second) return;
  gateway_.places.ask([this, packet = std::move(packet)](std::optional<Ticket> place) {
    if (place) return sessions_.start(std::make_unique<DirectSession>(*this, packet), std::move(*place));
    gateway_.traffic.note_turned_away(gateway_.places.why_none());
    held_.erase({packet.from, packet.to});
    refuse(packet);
  });
}

void Interceptor::listen() {
  next_ = gateway_.loop.when_readable(listener_.get(), [this] {
    if (accept() || errno == EAGAIN) return listen();
    next_ = gateway_.loop.after(std::chrono::milliseconds(10), [this] { listen(); });
  });
}

bool Interceptor::accept() {
  sockaddr_storage address{};
  auto* const peer = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  Fd client(::accept4(listener_.get(), peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!client) return false;
  const auto destination = original_destination(client, Endpoint::from(peer));
  const auto waiting = destination ? expected_.find(*destination) : expected_.end();
  if (waiting != expected_.end()) {
    waiting->second->take_client(std::move(client));
  } else {
    reset_on_close(client);
  }
  return true;
}

}  // namespace entomb
