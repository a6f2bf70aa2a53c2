#include "core/net/endpoint.hpp"

#include <netinet/in.h>

#include <cstring>

namespace entomb {

Endpoint Endpoint::from(const sockaddr* socket_address) {
  if (socket_address->sa_family == AF_INET) {
    const auto* const v4 = reinterpret_cast<const sockaddr_in*>(socket_address);
    return {Address::from_v4(&v4->sin_addr), ntohs(v4->sin_port)};
  }
  const auto* const v6 = reinterpret_cast<const sockaddr_in6*>(socket_address);
  Endpoint endpoint{.port = ntohs(v6->sin6_port)};
  std::memcpy(endpoint.address.bytes.data(), &v6->sin6_addr, sizeof v6->sin6_addr);
  return endpoint;
}

SocketAddress::SocketAddress(const Endpoint& endpoint) {
  const auto keep = [this](const auto& address) {
    std::memcpy(&storage_, &address, sizeof address);
    size_ = sizeof address;
  };
  const char* const bytes = endpoint.address.own_bytes().begin();
  if (endpoint.address.is_v4()) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
    std::memcpy(&v4.sin_addr, bytes, sizeof v4.sin_addr);
    keep(v4);
  } else {
    sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(endpoint.port)};
    std::memcpy(&v6.sin6_addr, bytes, sizeof v6.sin6_addr);
    keep(v6);
  }
}

}  // namespace entomb
