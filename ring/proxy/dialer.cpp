#include "ring/proxy/dialer.hpp"

#include "core/net/endpoint.hpp"

namespace entomb {

Dialer::Dialer(Loop& loop, std::vector<Address> addresses, uint16_t port, Receiver receiver,
               std::optional<Inside::Sockets> only)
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
  if (!socket_) return try_next(only_ ? last_error : errno);
  const SocketAddress server({address, port_});
  if (::connect(socket_.get(), server.get(), server.size()) < 0 && errno != EINPROGRESS) return try_next(errno);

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
