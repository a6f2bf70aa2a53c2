#include "ring/proxy/session.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr const char* not_allowed = "it is not among the allowed targets";

// Bytes pass as they come. Those that wait for a slow reader are the host's memory, so few may.
void tune(const Fd& socket) {
  constexpr int on = 1;
  constexpr int most_unsent = 4 * Conduit::size;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most_unsent, sizeof most_unsent);
}

}  // namespace

Session::Session(Gateway& gateway, Fd client, Loop::Callback on_end)
    : gateway_(gateway), on_end_(std::move(on_end)), client_(std::move(client)), heads_(gateway.loop) {
  tune(client_);
  heads_.read(client_.get(), [this](const Result<std::string>& head) { judge(head); });
}

Session::~Session() {
  constexpr linger reset{1, 0};
  for (const Fd* socket : {&client_, &server_}) {
    if (*socket && (open_halves_ > 0 || broken_))
      ::setsockopt(socket->get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  }
}

void Session::judge(const Result<std::string>& head) {
  if (!head) return refuse(head.error().is(ErrorCode::too_large) ? 431 : 400, head.error().message);
  auto request = read_proxy_request(head.value());
  if (!request) return refuse(400, request.error().message);
  request_ = std::move(request.value());

  const auto parsed = Target::parse(request_.authority, request_.tunnel ? 0 : 80);
  if (!parsed) return deny(printable(request_.authority.substr(0, 256)), "it " + parsed.error().message);
  const Target& target = parsed.value();
  if (!gateway_.allowed.allows(target))
    return target.is_loopback() || target.host == "entomb" ? dial_own_loopback(target)
                                                           : deny(target.text(), not_allowed);
  if (gateway_.traffic.exceeded()) return deny(target.text(), "the job has reached its traffic limit");
  if (target.address) return dial(target, {*target.address});

  gateway_.resolver.resolve(target.host, lifeline_.tie([this, target](const Result<std::vector<Address>>& found) {
    if (!found) return give_up(gateway_.traffic.note(target.text(), ""), found.error());
    auto reachable = gateway_.allowed.reachable(target, found.value());
    if (!reachable) return deny(target.text(), reachable.error().message, true);
    dial(target, std::move(reachable.value()));
  }));
}

void Session::dial(const Target& target, std::vector<Address> addresses) {
  NetworkUse& use = gateway_.traffic.note(target.text(), "");
  dialer_.emplace(gateway_.loop, std::move(addresses), target.port, [this, &use](Result<Fd> server) {
    if (!server) return give_up(use, server.error());
    server_ = std::move(server.value());
    relay(use);
  });
}

// If nothing listens there, the job probably meant the host's.
void Session::dial_own_loopback(const Target& target) {
  std::vector<Address> addresses{target.address.value_or(Address::parse("127.0.0.1").value())};
  if (!target.address) addresses.push_back(Address::parse("::1").value());
  const auto on_dialed = [this, target](Result<Fd> server) {
    if (!server) return deny(target.text(), not_allowed);
    server_ = std::move(server.value());
    traffic_ = &gateway_.own_traffic;
    relay(traffic_->note("", ""));
  };
  gateway_.own_loopback.obtain(
      lifeline_.tie([this, addresses, port = target.port, on_dialed](OwnLoopback::Sockets& sockets) {
        dialer_.emplace(gateway_.loop, addresses, port, on_dialed, std::move(sockets));
      }));
}

void Session::relay(NetworkUse& use) {
  tune(server_);
  const Pump::Parts parts{gateway_.loop, gateway_.conduit, *traffic_};
  Pump& up =
      up_.emplace(parts, client_.get(), server_.get(), [this](Pump::End outcome) { half_ended(outcome, server_); });
  Pump& down =
      down_.emplace(parts, server_.get(), client_.get(), [this](Pump::End outcome) { half_ended(outcome, client_); });
  if (!traffic_->spend(request_.head.size(), use.sent)) return end();
  up.send(std::move(request_.head), [&up, &use] { up.flow(use.sent); });
  if (!request_.tunnel) return pass_response(use);
  down.send("HTTP/1.1 200 Connection established\r\n\r\n", [&down, &use] { down.flow(use.received); });
}

void Session::pass_response(NetworkUse& use) {
  heads_.read(server_.get(), [this, &use](const Result<std::string>& head) {
    auto response = head ? read_server_response(head.value()) : head.error();
    if (!response)
      return give_up(use,
                     make_error(ErrorCode::bad_http, "the server's answer is unusable: {}", response.error().message));
    if (!down_ || !traffic_->spend(head.value().size(), use.received)) return end();
    down_->send(std::move(response.value().head), [this, &down = *down_, &use, interim = response.value().interim] {
      interim ? pass_response(use) : down.flow(use.received);
    });
  });
}

void Session::deny(const std::string& target, const std::string& reason, bool unlisted_address) {
  gateway_.traffic.note(target, reason).unlisted_address = unlisted_address;
  refuse(403, formatted("{} is denied: {}", target, reason));
}

void Session::give_up(NetworkUse& use, const Error& error) {
  use.reason = error.message;
  refuse(502, formatted("{}: {}", use.target, error.message));
}

// The answer is far smaller than the socket's buffer.
void Session::refuse(int status, std::string_view reason) {
  up_.reset();
  down_.reset();
  server_.reset();
  const std::string response = proxy_response(status, reason);
  ::send(client_.get(), response.data(), response.size(), MSG_NOSIGNAL);
  ::shutdown(client_.get(), SHUT_WR);
  drain_input();
}

// Closing at once would fail a client that is still sending its body, before it reads why.
void Session::drain_input() {
  draining_ = gateway_.loop.when_readable(client_.get(), [this] {
    const ssize_t count = ::recv(client_.get(), nullptr, Conduit::size, MSG_TRUNC);
    if (count > 0 || (count < 0 && errno == EAGAIN)) return drain_input();
    open_halves_ = 0;
    broken_ = false;
    end();
  });
}

// A server can refuse an upload and hang up. Its answer still goes to the client, and then the reset.
void Session::half_ended(Pump::End outcome, const Fd& sink) {
  broken_ |= outcome != Pump::End::whole;
  if (!broken_) ::shutdown(sink.get(), SHUT_WR);
  if (--open_halves_ == 0 || outcome == Pump::End::cut) end();
}

}  // namespace entomb
