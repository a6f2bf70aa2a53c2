#pragma once

#include "sandbox/system/system.hpp"
#include "sandbox/wire/launcher.hpp"

// A sandbox sees its own cgroup, read-only, at /sys/fs/cgroup. Runtimes such as the JVM size their heaps from it.
namespace entomb::launcher {

// In a new root, which is the current folder.
Try<> make_places_for_cgroups();

// In a runner that has joined its group. The main command makes the sandbox's cgroup namespace, whose top is that
// group.
Try<> make_cgroup_view(const wire::Hierarchies& hierarchies, const wire::BuildOrder& order, bool has_hidden_views);
// The groups that v1 hides from the job stay with a resident init. So it takes their views along, once, from its first
// job's mount namespace as it moves to `clean_mounts`.
Try<> carry_hidden_views(const wire::Hierarchies& hierarchies, const wire::BuildOrder& order, int clean_mounts);
// Once init has attached the request's mounts. Through a link, one of those could have covered the closed folder in
// time to lead the hidden views somewhere else.
Try<> check_cgroup_view(const wire::BuildOrder& order, dev_t own_device);
// A further command enters that namespace, so that /proc/self/cgroup names its group as the mount shows it.
Try<> enter_cgroup_view(const wire::BuildOrder& order);

}  // namespace entomb::launcher
