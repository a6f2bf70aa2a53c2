#pragma once

#include "sandbox/init/places.hpp"

namespace entomb::launcher {

// A folder of the root that covers /proc/1, since init's own figures would tell of the jobs that it served before.
constexpr const char* init_stand_in = "/sys/fs/.closed/init";

// A detached mount for each of an order's mounts.
using MountSources = std::array<Fd, wire::max_mounts>;

// Once for each init.
Try<> mount_own_proc();
// The kernel lets uid 0 change the settings of its own namespaces, with no capability.
Try<> protect_kernel_settings();
// Makes /proc forget what has been looked up in it, since each file there is dated by its first lookup.
Try<> refresh_proc();

// Adds what is a sandbox's own to its copy of the launcher's root. From mount_all() on, init's current folder is the
// root of the file system that holds the job's files, which the job cannot reach.
class Mounts {
 public:
  explicit Mounts(const wire::BuildOrder& order) : order_(order) {}

  MountSources sources;  // The launcher fills these in.

  // Once for each init. If the order has an image, that takes the place of the launcher's root. A read-only one does so
  // at once. A writable one is an overlay of each job's own, which init enters before the runner is forked.
  Try<> prepare_root();
  Try<> enter_writable_root();

  // A source can be attached only once. So a resident init stores the sources in its mount namespace, and from each
  // copy of that fetches them again.
  Try<> store_sources();
  Try<> fetch_sources();

  // Returns the root of the file system that holds the job's files.
  Try<Fd> mount_all();
  [[nodiscard]] Try<> set_workspace_caps(wire::WorkspaceCaps caps) const;

 private:
  Try<> stack_layers(uint32_t index);
  Try<> mount_storage();
  Try<> attach_source(uint32_t index);
  Try<Fd> make_overlay(uint32_t index, const Fd& source) const;
  [[nodiscard]] Text tmpfs_options(wire::WorkspaceCaps caps) const;
  [[nodiscard]] unsigned long tmpfs_flags() const;

  const wire::BuildOrder& order_;
  Places places_;
};

// The folder that has what a job wrote to one of the order's overlays, or with -1 to the root. The path starts from the
// root of the file system that holds the job's files.
Text written_in(int overlay);

// Shows that file system at wire::kept_layers. No process of the job may be in init's mount namespace.
Try<> show_layers();

}  // namespace entomb::launcher
