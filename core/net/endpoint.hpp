#pragma once

#include <sys/socket.h>

#include "core/net/address.hpp"

namespace entomb {

// One end of a connection.
struct Endpoint {
  Address address;
  uint16_t port = 0;

  // Of IPv4 or IPv6.
  static Endpoint from(const sockaddr* socket_address);
  auto operator<=>(const Endpoint&) const = default;
};

// An endpoint as the kernel takes it.
class SocketAddress {
 public:
  explicit SocketAddress(const Endpoint& endpoint);
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  [[nodiscard]] socklen_t size() const { return size_; }

 private:
  sockaddr_storage storage_{};
  socklen_t size_ = 0;
};

}  // namespace entomb
