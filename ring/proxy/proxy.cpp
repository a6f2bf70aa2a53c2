#include "ring/proxy/proxy.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

#include "core/base/format.hpp"

namespace entomb {

Result<std::unique_ptr<Proxy>> Proxy::start(Loop& loop, Fd listener, const Request& request,
                                            Traffic::Listener on_target, OwnLoopback own_loopback) {
  ENTOMB_LET(Conduit conduit, Conduit::make());
  return std::make_unique<Proxy>(loop, std::move(listener), std::move(conduit), request, std::move(on_target),
                                 std::move(own_loopback));
}

Proxy::Proxy(Loop& loop, Fd listener, Conduit conduit, const Request& request, Traffic::Listener on_target,
             OwnLoopback own_loopback)
    : listener_(std::move(listener)),
      most_sessions_(request.limits.connections),
      gateway_{loop,
               AllowList(request.network.allow),
               Traffic(request.limits.traffic, std::move(on_target)),
               std::move(conduit),
               Resolver(loop),
               std::move(own_loopback)} {
  listen();
}

void Proxy::listen() {
  next_ = gateway_.loop.when_readable(listener_.get(), [this] { accept(); });
}

void Proxy::accept() {
  // A connection that the job has just closed can hold its place for a moment longer.
  if (sessions_.size() >= most_sessions_) {
    next_ = gateway_.loop.after(std::chrono::seconds(1), [this] { turn_away(); });
    return;
  }
  Fd client(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!client) {
    next_ = gateway_.loop.after(std::chrono::milliseconds(10), [this] { listen(); });
    return;
  }
  const auto session = sessions_.emplace(sessions_.end());
  session->emplace(gateway_, std::move(client), [this, session] {
    if (sessions_.size() == most_sessions_) listen();
    sessions_.erase(session);
  });
  listen();
}

void Proxy::turn_away() {
  const std::string response =
      proxy_response(503, formatted("the job has reached its limit of {} connections at once", most_sessions_));
  // Only those that wait now, since the job may answer a refusal by closing a connection and making a new one. For a
  // listener, tcpi_unacked is the length of its queue.
  tcp_info state{.tcpi_unacked = 1};
  socklen_t size = sizeof state;
  ::getsockopt(listener_.get(), IPPROTO_TCP, TCP_INFO, &state, &size);
  for (unsigned count = 0; count < std::min(state.tcpi_unacked, 128U); ++count) {
    const Fd client(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!client) break;
    turned_away_ = true;
    ::recv(client.get(), nullptr, longest_head, MSG_TRUNC);
    ::send(client.get(), response.data(), response.size(), MSG_NOSIGNAL);
  }
  listen();
}

void Proxy::report(JobResult& result) const {
  std::ranges::copy(gateway_.traffic.uses(), std::back_inserter(result.network));
  if (turned_away_) result.limits_hit.emplace_back("connections");
  if (gateway_.traffic.exceeded()) result.limits_hit.emplace_back("traffic");
}

}  // namespace entomb
