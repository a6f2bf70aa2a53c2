#pragma once

#include "sandbox/system/system.hpp"
#include "sandbox/wire/launcher.hpp"
#include "sandbox/wire/message.hpp"

namespace entomb::launcher {

struct Host {
  wire::Identity identity;
  wire::Hierarchies hierarchies;
  PassedFds cgroups;

  [[nodiscard]] bool is_mapped_by_keeper() const { return identity.privileged || identity.has_range(); }

  // False if the sender is gone. A folder that did not arrive would leave its limit unenforced, so that is false too.
  bool receive_cgroups(int socket) {
    return receive_message(socket, &hierarchies, sizeof hierarchies, cgroups) == sizeof hierarchies &&
           !cgroups.incomplete;
  }
};

// Builds sandboxes until the supervisor's socket closes. Closes `keeper` after the first order.
Try<> serve_orders(Host& host, Fd keeper);

}  // namespace entomb::launcher
