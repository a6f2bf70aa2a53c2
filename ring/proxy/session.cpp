#include "ring/proxy/session.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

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
  if (--open_halves_ == 0 || outcome == Pump::End::cut) end();
}

void Sessions::start(std::unique_ptr<Session> session, Ticket place) {
  const auto entry = sessions_.insert(sessions_.end(), std::move(session));
  (*entry)->on_end_ = [this, entry] { sessions_.erase(entry); };
  (*entry)->place_ = std::move(place);
  (*entry)->start();
}

void Sessions::judge_again() {
  for (auto next = sessions_.begin(); next != sessions_.end();) (*next++)->judge_again();
}

}  // namespace entomb
