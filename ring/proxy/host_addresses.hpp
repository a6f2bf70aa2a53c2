#pragma once

#include "core/base/fd.hpp"
#include "core/net/address.hpp"

namespace entomb {

// Asks the kernel each time, since a host's addresses change, and a route can give it a whole range.
class HostAddresses {
 public:
  // Whether a connection to it would stay on this host. If the kernel will not say, that counts as yes.
  bool has(const Address& address);

 private:
  Fd socket_;
};

}  // namespace entomb
