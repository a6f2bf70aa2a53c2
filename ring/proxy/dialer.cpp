#include "ring/proxy/dialer.hpp"

#include <netinet/in.h>

#include <cstring>

namespace entomb {
namespace {

int start_connecting(const Fd& socket, const Address& address, uint16_t port) {
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  std::memcpy(&v4.sin_addr, address.bytes.end() - sizeof v4.sin_addr, sizeof v4.sin_addr);
  std::memcpy(&v6.sin6_addr, address.bytes.data(), sizeof v6.sin6_addr);
  return address.is_v4() ? ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&v4), sizeof v4)
                         : ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&v6), sizeof v6);
}

}  // namespace

Dialer::Dialer(Loop& loop, std::vector<Address> addresses, uint16_t port, Receiver receiver,
               std::optional<OwnLoopback::Sockets> only)
    : loop_(loop),
      addresses_(std::move(addresses)),
      port_(port),
      receiver_(std::move(receiver)),
      only_(std::move(only)) {
  patience_ = loop_.after({}, [this] { try_next(EHOSTUNREACH); });
}

void Dialer::try_next(int last_error) {
  connected_.reset();
  patience_.reset();
  if (tried_ == addresses_.size()) return std::exchange(receiver_, {})(os_error("cannot connect", last_error));
  const Address& address = addresses_[tried_++];
  socket_ = only_ ? std::move(address.is_v4() ? only_->v4 : only_->v6)
                  : Fd(::socket(address.is_v4() ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket_ || (start_connecting(socket_, address, port_) < 0 && errno != EINPROGRESS)) return try_next(errno);

  patience_ = loop_.after(std::chrono::seconds(tried_ < addresses_.size() ? 4 : 30), [this] { try_next(ETIMEDOUT); });
  connected_ = loop_.when_writable(socket_.get(), [this] {
    int error = 0;
    socklen_t size = sizeof error;
    ::getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    if (error != 0) return try_next(error);
    patience_.reset();
    std::exchange(receiver_, {})(std::move(socket_));
  });
}

}  // namespace entomb
