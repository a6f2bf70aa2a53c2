#pragma once

#include "sandbox/launcher/system.hpp"
#include "sandbox/message.hpp"

namespace entomb::launcher {

struct Host {
  wire::Hello hello;
  PassedFds cgroups;
};

// Maps the caller's own host ids to the job's ids, in a user namespace that it has just entered.
Try<> map_own_ids(uid_t uid, gid_t gid);

// Builds sandboxes until the supervisor's socket closes.
Try<> serve_orders(const Host& host);

}  // namespace entomb::launcher
