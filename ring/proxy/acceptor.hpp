#pragma once

#include <sys/socket.h>

#include "ring/proxy/places.hpp"

namespace entomb {

// Takes connections from a non-blocking listener, each once there is a place for it.
class Acceptor {
 public:
  struct Handlers {
    std::function<void(Fd client, Ticket place)> on_client;
    // Connections have waited for a second. Those that it leaves in the listener wait on.
    std::function<void(const Fd& listener)> on_no_place;
  };

  // It must outlive its turn in the queue of `places`, so those must be destroyed with it.
  Acceptor(Loop& loop, Fd listener, Places& places, Handlers handlers)
      : loop_(loop), listener_(std::move(listener)), places_(places), handlers_(std::move(handlers)) {
    listen();
  }
  Acceptor(const Acceptor&) = delete;
  // Closing is not enough: the ring holds the listener until its next turn, and until then the port would take callers.
  ~Acceptor() { ::shutdown(listener_.get(), SHUT_RDWR); }

 private:
  void listen();
  void accept(std::optional<Ticket> place);

  Loop& loop_;
  Fd listener_;
  Places& places_;
  Handlers handlers_;
  Pending next_;
};

}  // namespace entomb
