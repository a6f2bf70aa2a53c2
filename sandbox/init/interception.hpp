#pragma once

#include "sandbox/system/network.hpp"

namespace entomb::launcher {

// Has the kernel hold each connection that would leave the sandbox, and hand it to the supervisor. It adds the sockets
// that this takes. After a failure it has added none, and the proxy is the only way out.
Try<> intercept_connections(wire::Ipv4 own_address, NetworkSockets& sockets);

// Gives the sandbox its address, and a route to all others. Without the interception, they would lead to its own
// servers.
Try<> route_to_interception(wire::Ipv4 own_address, const NetworkSockets& sockets);

}  // namespace entomb::launcher
