#include "ring/proxy/resolver.hpp"

#include <ares.h>

#include "core/base/format.hpp"
#include "core/net/endpoint.hpp"

namespace entomb {
namespace {

Result<std::vector<Address>> addresses_in(int status, const ares_addrinfo* found) {
  std::vector<Address> addresses;
  for (const auto* node = found != nullptr ? found->nodes : nullptr; node != nullptr; node = node->ai_next)
    addresses.push_back(Endpoint::from(node->ai_addr).address);
  if (!addresses.empty()) return addresses;
  if (status == ARES_SUCCESS) status = ARES_ENODATA;
  const bool is_missing = status == ARES_ENODATA || status == ARES_ENOTFOUND;
  return make_error(is_missing ? ErrorCode::not_found : ErrorCode::unresolved, "cannot resolve it: {}",
                    ::ares_strerror(status));
}

Duration lifetime_of(const ares_addrinfo* found) {
  int seconds = 60;
  for (const auto* node = found != nullptr ? found->nodes : nullptr; node != nullptr; node = node->ai_next)
    seconds = std::min(seconds, node->ai_ttl);
  return std::chrono::seconds(seconds);
}

}  // namespace

struct Resolver::Lookup {
  Resolver& resolver;
  std::string name;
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
  if (const auto known = known_.find(name); known != known_.end() && Clock::now() < known->second.until)
    return answer(std::move(receiver), known->second.addresses);
  if (const int status = channel_ != nullptr ? ARES_SUCCESS : open(); status != ARES_SUCCESS)
    return answer(std::move(receiver), addresses_in(status, nullptr));
  std::vector<Receiver>& receivers = waiting_[name];
  receivers.push_back(std::move(receiver));
  if (receivers.size() > 1) return;
  const ares_addrinfo_hints hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  const auto on_found = [](void* argument, int status, int, ares_addrinfo* found) {
    const std::unique_ptr<Lookup> lookup(static_cast<Lookup*>(argument));
    lookup->resolver.finish(lookup->name, addresses_in(status, found), lifetime_of(found));
    if (found != nullptr) ::ares_freeaddrinfo(found);
  };
  ::ares_getaddrinfo(channel_, name.c_str(), nullptr, &hints, on_found, new Lookup{*this, name});
  arm();
}

void Resolver::finish(const std::string& name, const Result<std::vector<Address>>& addresses, Duration lifetime) {
  if (known_.size() >= most_known) known_.clear();
  if (addresses) known_[name] = {addresses.value(), Clock::now() + lifetime};
  const auto waiting = waiting_.extract(name);
  for (Receiver& receiver : waiting.mapped()) answer(std::move(receiver), addresses);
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
