#pragma once

#include "ring/proxy/acceptor.hpp"
#include "ring/proxy/gateway.hpp"
#include "ring/proxy/session.hpp"

namespace entomb {

// Carries connections from a port of the host's loopback to one of a sandbox's. Destroying it ends them.
class Forward {
 public:
  struct Parts {
    Loop& loop;
    const Conduit& conduit;
    Inside& inside;
    Address address_of_hostname;
    FdLender lender;
    size_t most_connections;
  };

  // A `local_port` of 0 lets the kernel choose.
  static Result<std::unique_ptr<Forward>> start(const Parts& parts, uint16_t local_port, uint16_t port);
  Forward(const Parts& parts, Fd listener, Ticket fds, uint16_t port);

  [[nodiscard]] uint16_t local_port() const { return local_port_; }

 private:
  class InwardSession;

  Parts parts_;
  uint16_t port_;
  uint16_t local_port_;
  Ticket fds_;
  Ticket visit_;
  Traffic traffic_{unlimited_size, {}};  // The user's own doing has no limit, and is not reported.
  Places places_;
  Sessions sessions_;
  Acceptor acceptor_;
};

}  // namespace entomb
