#pragma once

#include "sandbox/launcher/system.hpp"

// A network namespace is the dearest part of a sandbox, so one that a job left untouched serves a later job. It belongs
// to the launcher's user namespace, in which no job has a capability, so a job can change it only through sockets.
namespace entomb::launcher {

// In the launcher. With `remember`, notes how a new namespace looks, if that is not known yet.
Try<> enter_new_network(bool remember);
Try<> enter_network(const Fd& network);

// In init, once every other process is dead: sends the supervisor the namespace if it still looks new.
void offer_network(int control);

}  // namespace entomb::launcher
