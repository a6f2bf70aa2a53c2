#include "ring/proxy/tunnel.hpp"

#include <sys/socket.h>

#include "core/base/format.hpp"
#include "core/net/http_head.hpp"

namespace entomb {

Tunnel::Tunnel(Loop& loop, Resolver& resolver, const UpstreamProxy& upstream, const Target& target,
               Dialer::Receiver receiver)
    : loop_(loop), receiver_(std::move(receiver)), heads_(loop) {
  const auto on_dialed = [this, request = upstream.connect_to(target)](Result<Fd> socket) {
    if (!socket) return fail(socket.error().message);
    socket_ = std::move(socket.value());
    ask(request);
  };
  const auto dial = [this, port = upstream.server.port, on_dialed](const Result<std::vector<Address>>& addresses) {
    if (!addresses) return fail(addresses.error().message);
    dialer_.emplace(loop_, addresses.value(), port, on_dialed);
  };
  if (upstream.server.address) {
    dial(std::vector{*upstream.server.address});
  } else {
    resolver.resolve(upstream.server.host, lifeline_.tie(dial));
  }
}

// The request is smaller than a new socket's buffer.
void Tunnel::ask(const std::string& request) {
  if (::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request))
    return fail("it closed the connection");
  patience_ = loop_.after(std::chrono::seconds(30), [this] { fail("it did not answer in 30 s"); });
  heads_.read(socket_.get(), [this](const Result<std::string>& head) { take_answer(head); });
}

void Tunnel::take_answer(const Result<std::string>& head) {
  const auto response = head ? read_server_response(head.value()) : head.error();
  if (!response) return fail("its answer is not HTTP");
  const unsigned status = response.value().status;
  if (status / 100 != 2)
    return fail(formatted("it answered {}{}", status, status == 407 ? ", which asks for a credential" : ""));
  patience_.reset();
  std::exchange(receiver_, {})(std::move(socket_));
}

void Tunnel::fail(std::string_view why) {
  patience_.reset();
  heads_.stop();
  socket_.reset();
  std::exchange(receiver_, {})(make_error(ErrorCode::system, "the upstream proxy failed: {}", why));
}

}  // namespace entomb
