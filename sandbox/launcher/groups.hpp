#pragma once

#include "sandbox/init/sandbox.hpp"
#include "sandbox/launcher/launcher.hpp"

// Makes and removes the cgroups of sandboxes.
namespace entomb::launcher {

// For an open sandbox or a resident init, the launcher must be in the host's mount namespace.
Try<> make_groups(const Host& host, Sandbox& sandbox);

// On v2, the leaf that every init lives in. Otherwise no fd.
Try<Fd> make_init_group(const Host& host);

void remove_groups(const Host& host, const wire::ReleaseOrder& order);
// Tries a busy group again each millisecond.
void remove_all_groups(Host& host, int tries);

}  // namespace entomb::launcher
