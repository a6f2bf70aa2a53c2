#include "ring/proxy/session.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

namespace entomb {
namespace {

// Bytes pass as they come. Those that wait for a slow reader are the host's memory, so few may.
void tune(const Fd& socket) {
  constexpr int on = 1;
  constexpr int most_unsent = 4 * Conduit::size;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most_unsent, sizeof most_unsent);
}

}  // namespace

void reset_on_close(const Fd& socket) {
  constexpr linger reset{1, 0};
  if (socket) ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
}

Session::~Session() {
  if (open_halves_ == 0 && !broken_) return;
  reset_on_close(client_);
  reset_on_close(server_);
}

void Session::join(Pump::Parts parts) {
  loop_ = &parts.loop;
  tune(client_);
  tune(server_);
  up_.emplace(parts, client_.get(), server_.get(), [this](Pump::End outcome) { half_ended(outcome, server_); });
  down_.emplace(parts, server_.get(), client_.get(), [this](Pump::End outcome) { half_ended(outcome, client_); });
}

void Session::flow_both_ways(NetworkUse& use) {
  up_.value().await(use.sent);
  down_.value().await(use.received);
}

void Session::end_gently() {
  open_halves_ = 0;
  broken_ = false;
  end();
}

// A server can refuse an upload and hang up. Its answer still goes to the client, and then the reset.
void Session::half_ended(Pump::End outcome, const Fd& sink) {
  broken_ |= outcome != Pump::End::whole;
  if (!broken_) ::shutdown(sink.get(), SHUT_WR);
  if (--open_halves_ == 0 || outcome == Pump::End::cut) return end();
  if (&sink != &server_) return;
  has_sent_all_ = true;
  is_draining_ ? drain() : watch_for_departure();
}

// A client that has closed its socket looks like one that only has no more to say, and a server that hangs would keep
// its place for ever. TCP's probes tell the two apart.
void Session::watch_for_departure() {
  departure_check_ = loop_->after(std::chrono::milliseconds(250), [this] {
    constexpr int one = 1;
    ::setsockopt(client_.get(), IPPROTO_TCP, TCP_KEEPIDLE, &one, sizeof one);
    ::setsockopt(client_.get(), SOL_SOCKET, SO_KEEPALIVE, &one, sizeof one);
    pollfd state{client_.get(), 0, 0};
    ::poll(&state, 1, 0) > 0 ? end_gently() : watch_for_departure();
  });
}

void Session::drain() {
  is_draining_ = true;
  if (!server_) return end();
  if (has_sent_all_) broken_ ? end() : end_gently();
}

void Sessions::start(std::unique_ptr<Session> session, Ticket place) {
  const auto entry = sessions_.insert(sessions_.end(), std::move(session));
  (*entry)->on_end_ = [this, entry] {
    sessions_.erase(entry);
    if (sessions_.empty() && on_drained_) std::exchange(on_drained_, {})();
  };
  (*entry)->place_ = std::move(place);
  (*entry)->start();
}

void Sessions::drain(Loop::Callback on_drained) {
  if (sessions_.empty()) return on_drained();
  on_drained_ = std::move(on_drained);
  for (auto next = sessions_.begin(); next != sessions_.end();) (*next++)->drain();
}

void Sessions::judge_again() {
  for (auto next = sessions_.begin(); next != sessions_.end();) (*next++)->judge_again();
}

}  // namespace entomb
