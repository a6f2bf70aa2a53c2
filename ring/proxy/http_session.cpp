#include "ring/proxy/http_session.hpp"

#include <sys/socket.h>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

void HttpSession::start() {
  heads_.read(client_.get(), [this](const Result<std::string>& head) { judge(head); });
}

void HttpSession::judge_again() {
  if (!draining_ && !route_.is_still_allowed()) end();
}

void HttpSession::judge(const Result<std::string>& head) {
  if (!head) return refuse(head.error().is(ErrorCode::too_large) ? 431 : 400, head.error().message);
  auto request = read_proxy_request(head.value());
  if (!request) return refuse(400, request.error().message);
  request_ = std::move(request.value());

  const auto target = Target::parse(request_.authority, request_.tunnel ? 0 : 80);
  if (!target) return refuse(route_.deny(printable(request_.authority.substr(0, 256)), "it " + target.error().message));
  route_.find(target.value(), [this](Result<Route::Way, Route::Refusal> way) {
    way ? relay(std::move(way.value())) : refuse(way.error());
  });
}

void HttpSession::relay(Route::Way way) {
  NetworkUse& use = way.use;
  server_ = std::move(way.server);
  join({gateway_.loop, gateway_.plumbing.conduit, way.traffic});
  Pump& up = up_.value();
  Pump& down = down_.value();
  if (!way.traffic.spend(request_.head.size(), use.sent)) return end();
  up.send(std::move(request_.head), [&up, &use] { up.flow(use.sent); });
  if (!request_.tunnel) return pass_response(way.traffic, use);
  down.send("HTTP/1.1 200 Connection established\r\n\r\n", [&down, &use] { down.flow(use.received); });
}

void HttpSession::pass_response(Traffic& traffic, NetworkUse& use) {
  heads_.read(server_.get(), [this, &traffic, &use](const Result<std::string>& head) {
    auto response = head ? read_server_response(head.value()) : head.error();
    if (!response) {
      traffic.note_failure(use, "the server's answer is unusable: " + response.error().message);
      return refuse(502, formatted("{}: {}", use.target, use.reason));
    }
    if (!down_ || !traffic.spend(head.value().size(), use.received)) return end();
    down_->send(std::move(response.value().head),
                [this, &down = *down_, &traffic, &use, interim = response.value().interim] {
                  interim ? pass_response(traffic, use) : down.flow(use.received);
                });
  });
}

// The answer is far smaller than the socket's buffer.
void HttpSession::refuse(int status, std::string_view reason) {
  up_.reset();
  down_.reset();
  server_.reset();
  const std::string response = proxy_response(status, reason);
  ::send(client_.get(), response.data(), response.size(), MSG_NOSIGNAL);
  ::shutdown(client_.get(), SHUT_WR);
  drain_input();
}

// Closing at once would fail a client that is still sending its body, before it reads why.
void HttpSession::drain_input() {
  draining_ = gateway_.loop.when_readable(client_.get(), [this] {
    const ssize_t count = ::recv(client_.get(), nullptr, Conduit::size, MSG_TRUNC);
    count > 0 || (count < 0 && errno == EAGAIN) ? drain_input() : end_gently();
  });
}

}  // namespace entomb
