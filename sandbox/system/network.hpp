#pragma once

#include "sandbox/system/system.hpp"

// A sandbox's network namespace, which has only a loopback.
namespace entomb::launcher {

// Moves the calling thread into a new namespace.
Try<> make_network();
// For a namespace that came with the process.
Try<> set_up_network();
// Lets each of these users listen on any port, and ping, as under Docker. `settings` is a writable /proc/sys.
Try<> open_network_to(const wire::Users& users, const Fd& settings);

// The non-blocking socket that the supervisor is to serve as the proxy.
Try<Fd> listen_for_proxy();

// A UDP socket where programs send their DNS queries if there is no resolv.conf.
Try<Fd> listen_for_lookups();

// Answers the instruction `make_sockets`.
Try<> send_sockets(int control);

}  // namespace entomb::launcher
