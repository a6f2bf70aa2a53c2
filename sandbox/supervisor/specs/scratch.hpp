#pragma once

#include "core/base/locked_folder.hpp"
#include "core/job/host_access.hpp"
#include "core/store/tree_store.hpp"
#include "sandbox/supervisor/cgroups/cgroups.hpp"
#include "sandbox/supervisor/spawn/identity.hpp"

namespace entomb {

// A workspace on disk.
struct Scratch {
  TemporaryFolder folder;
  std::string path;  // Of the job's own folder in it.
  // What a request's own `scratch` cannot enforce, since nothing but the size of its file system caps it.
  MissingControls missing;
};

// Blocks. First removes what dead supervisors left in the same place.
Result<Scratch> make_scratch(const Request& request, const JobIdentity& identity, const HostAccess& access);
// Blocks. For `limits.disk`.
Result<Scratch> make_scratch_in(TreeStore& store);

}  // namespace entomb
