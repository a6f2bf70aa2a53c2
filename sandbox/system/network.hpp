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

using NetworkSockets = std::array<Fd, wire::network_socket_count>;

Try<> listen_unpaced(const Fd& socket);
// Both are non-blocking. The second is for DNS queries.
Try<Fd> listen_at(uint32_t address, uint16_t port);
Try<Fd> listen_for_lookups(uint32_t address);

// Answers the instruction `make_sockets`.
Try<> send_sockets(int control);

}  // namespace entomb::launcher
