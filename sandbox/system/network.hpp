#pragma once

#include "sandbox/system/system.hpp"

// A network namespace is the dearest part of a sandbox, so one that a job left untouched serves a later job. It belongs
// to the launcher's user namespace, in which no job has a capability, so a job can change it only through sockets.
namespace entomb::launcher {

// In the launcher. Moves the calling thread into the new namespace.
Try<Fd> make_network();
// With `remember`, the namespace is new, and how that looks is noted.
Try<> enter_network(const Fd& network, bool remember);

// In the launcher, inside the namespace: the non-blocking socket that the supervisor is to serve as the proxy.
Try<Fd> listen_for_proxy();

// In the launcher, likewise: a UDP socket where programs send their DNS queries if there is no resolv.conf.
Try<Fd> listen_for_lookups();

// In init: answers the instruction `make_sockets`.
Try<> send_sockets(int control);

// In init, once every other process is dead: sends the supervisor the namespace if it still looks new.
void offer_network(int control);

}  // namespace entomb::launcher
