#include "ring/proxy/resolver.hpp"

#include <ares.h>

#include <cstring>

#include "core/base/format.hpp"

namespace entomb {
namespace {

Result<std::vector<Address>> addresses_in(int status, const ares_addrinfo* found) {
  std::vector<Address> addresses;
  for (const auto* node = found != nullptr ? found->nodes : nullptr; node != nullptr; node = node->ai_next) {
    if (node->ai_family == AF_INET) {
      addresses.push_back(Address::from_v4(&reinterpret_cast<const sockaddr_in*>(node->ai_addr)->sin_addr));
    } else if (node->ai_family == AF_INET6) {
      auto& bytes = addresses.emplace_back().bytes;
      std::memcpy(bytes.data(), &reinterpret_cast<const sockaddr_in6*>(node->ai_addr)->sin6_addr, bytes.size());
    }
  }
  if (!addresses.empty()) return addresses;
  return make_error(
      ErrorCode::unresolved, "{}",
      std::string("cannot resolve it: ") + ::ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status));
}

}  // namespace

struct Resolver::Lookup {
  Resolver& resolver;
  Receiver receiver;
};

Resolver::~Resolver() {
  if (channel_ != nullptr) ::ares_destroy(channel_);
}

int Resolver::open() {
  // Releases differ in which of the two settings turns the search domains off.
  ares_options options{};
  options.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES;
  options.tries = 2;
  options.sock_state_cb_data = this;
  options.sock_state_cb = [](void* self, int socket, int reads, int writes) {
    auto& sockets = static_cast<Resolver*>(self)->sockets_;
    sockets[socket] = {reads != 0, writes != 0};
    if (reads == 0 && writes == 0) sockets.erase(socket);
  };
  return ::ares_init_options(&channel_, &options,
                             ARES_OPT_FLAGS | ARES_OPT_DOMAINS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB);
}

void Resolver::resolve(const std::string& name, Receiver receiver) {
  if (const int status = channel_ != nullptr ? ARES_SUCCESS : open(); status != ARES_SUCCESS)
    return answer(std::move(receiver), addresses_in(status, nullptr));
  const ares_addrinfo_hints hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  const auto on_found = [](void* argument, int status, int, ares_addrinfo* found) {
    const std::unique_ptr<Lookup> lookup(static_cast<Lookup*>(argument));
    lookup->resolver.answer(std::move(lookup->receiver), addresses_in(status, found));
    if (found != nullptr) ::ares_freeaddrinfo(found);
  };
  ::ares_getaddrinfo(channel_, name.c_str(), nullptr, &hints, on_found, new Lookup{*this, std::move(receiver)});
  arm();
}

void Resolver::process(int readable, int writable) {
  ::ares_process_fd(channel_, readable, writable);
  arm();
}

void Resolver::arm() {
  for (auto& [socket, watch] : sockets_) {
    const int fd = socket;
    if (watch.reads && !watch.readable)
      watch.readable = loop_.when_readable(fd, [this, fd] { process(fd, ARES_SOCKET_BAD); });
    if (watch.writes && !watch.writable)
      watch.writable = loop_.when_writable(fd, [this, fd] { process(ARES_SOCKET_BAD, fd); });
  }
  timeout_.reset();
  if (timeval wait{}; ::ares_timeout(channel_, nullptr, &wait) != nullptr) {
    timeout_ = loop_.after(std::chrono::seconds(wait.tv_sec) + std::chrono::microseconds(wait.tv_usec),
                           [this] { process(ARES_SOCKET_BAD, ARES_SOCKET_BAD); });
  }
}

// Not from inside c-ares, which a receiver may call again.
void Resolver::answer(Receiver receiver, Result<std::vector<Address>> addresses) {
  answers_.emplace_back(std::move(receiver), std::move(addresses));
  if (delivery_) return;
  delivery_ = loop_.after({}, [this] {
    for (auto& [receive, found] : std::exchange(answers_, {})) receive(std::move(found));
  });
}

}  // namespace entomb
