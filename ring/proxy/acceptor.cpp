#include "ring/proxy/acceptor.hpp"

#include <sys/socket.h>

namespace entomb {

void Acceptor::listen() {
  next_ = loop_.when_readable(
      listener_.get(), [this] { places_.ask([this](std::optional<Ticket> place) { accept(std::move(place)); }); });
}

void Acceptor::accept(std::optional<Ticket> place) {
  if (!place) {
    handlers_.on_no_place(listener_);
    return listen();
  }
  Fd client(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!client) {
    next_ = loop_.after(std::chrono::milliseconds(10), [this] { listen(); });
    return;
  }
  listen();
  handlers_.on_client(std::move(client), std::move(*place));
}

}  // namespace entomb
