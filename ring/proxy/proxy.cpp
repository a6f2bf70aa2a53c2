#include "ring/proxy/proxy.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

#include "ring/proxy/http_session.hpp"

namespace entomb {

Proxy::Proxy(std::unique_ptr<Gateway> gateway, Sockets sockets)
    : gateway_(std::move(gateway)),
      acceptor_(gateway_->loop, std::move(sockets[wire::proxy_listener]), gateway_->places,
                {[this](Fd client, Ticket place) {
                   sessions_.start(std::make_unique<HttpSession>(*gateway_, std::move(client)), std::move(place));
                 },
                 [this](const Fd& listener) { turn_away(listener); }}) {
  if (!sockets[wire::held_packets]) return;
  interceptor_.emplace(
      *gateway_, sessions_, std::move(sockets[wire::interception_listener]),
      HeldPackets::Sockets{std::move(sockets[wire::held_packets]), std::move(sockets[wire::ipv4_injector]),
                           std::move(sockets[wire::ipv6_injector])});
}

void Proxy::set_rules(const std::vector<std::string>& allow) {
  gateway_->allowed = AllowList(allow);
  sessions_.judge_again();
}

void Proxy::turn_away(const Fd& listener) {
  const std::string why = gateway_->places.why_none();
  const std::string response = proxy_response(503, why);
  // Only those that wait now, since the job may answer a refusal by closing a connection and making a new one. For a
  // listener, tcpi_unacked is the length of its queue.
  tcp_info state{.tcpi_unacked = 1};
  socklen_t size = sizeof state;
  ::getsockopt(listener.get(), IPPROTO_TCP, TCP_INFO, &state, &size);
  for (unsigned count = 0; count < std::min(state.tcpi_unacked, 128U); ++count) {
    const Fd client(::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!client) break;
    gateway_->traffic.note_turned_away(why);
    ::recv(client.get(), nullptr, longest_head, MSG_TRUNC);
    ::send(client.get(), response.data(), response.size(), MSG_NOSIGNAL);
  }
}

void Proxy::drain(Loop::Callback on_drained) {
  gateway_->places.close();
  sessions_.drain(std::move(on_drained));
}

void Proxy::report(JobResult& result) const { gateway_->traffic.report(result); }

}  // namespace entomb
