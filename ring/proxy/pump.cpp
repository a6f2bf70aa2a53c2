#include "ring/proxy/pump.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

namespace entomb {

Result<Conduit> Conduit::make() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) < 0) return os_error("cannot make a pipe");
  ::fcntl(ends[0], F_SETPIPE_SZ, size);  // Past the user's quota it stays as it is.
  return Conduit{Fd(ends[0]), Fd(ends[1])};
}

void Pump::send(std::string bytes, Loop::Callback then) {
  pending_ = parts_.loop.when_writable(to_, [this, bytes = std::move(bytes), then = std::move(then)]() mutable {
    const ssize_t sent = bytes.empty() ? 0 : ::send(to_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return end(End::sink_gone);
    bytes.erase(0, static_cast<size_t>(std::max<ssize_t>(sent, 0)));
    bytes.empty() ? then() : send(std::move(bytes), std::move(then));
  });
}

void Pump::flow(uint64_t& count) {
  const auto again = [this, &count] { flow(count); };
  const auto& [loop, conduit, traffic] = parts_;
  // A few pieces save a download most of its turns, and still take well under a millisecond.
  for (int pieces = 0; pieces < 4; ++pieces) {
    if (!has_room(to_)) return send({}, again);
    // At the limit, one more byte tells an end from an excess.
    const ssize_t taken = ::splice(from_, nullptr, conduit.in.get(), nullptr,
                                   std::clamp<uint64_t>(traffic.left(), 1, Conduit::size), SPLICE_F_NONBLOCK);
    if (taken < 0 && errno != EAGAIN) return flush(End::cut);
    if (taken < 0 && pieces > 0) break;
    if (taken <= 0) return copy_some(count);
    const auto size = static_cast<size_t>(taken);
    const bool allowed = traffic.spend(size, count);
    const ssize_t sent = allowed ? ::splice(conduit.out.get(), nullptr, to_, nullptr, size, SPLICE_F_NONBLOCK) : 0;
    if (sent == taken) continue;
    std::string rest(size - static_cast<size_t>(std::max<ssize_t>(sent, 0)), '\0');
    require(::read(conduit.out.get(), rest.data(), rest.size()) == std::ssize(rest), "the conduit kept some bytes");
    return allowed ? send(std::move(rest), again) : flush(End::cut);
  }
  await(count);
}

// Splice stops for good at TCP's urgent mark, and looks as if the source were idle or had ended. Only recv can tell.
void Pump::copy_some(uint64_t& count) {
  const auto again = [this, &count] { flow(count); };
  std::array<char, 1> byte{};
  const ssize_t taken = ::recv(from_, byte.data(), byte.size(), 0);
  if (taken < 0 && errno == EAGAIN) return await(count);
  if (taken <= 0 || !parts_.traffic.spend(1, count)) return flush(taken == 0 ? End::whole : End::cut);
  send({byte[0]}, again);
}

// A reset would drop unsent bytes, and a close would leave them in the host's memory, past the job's limits.
void Pump::flush(End outcome) {
  constexpr int none = 1;
  ::setsockopt(to_, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &none, sizeof none);
  send({}, [this, outcome] { end(outcome); });
}

}  // namespace entomb
