#pragma once

#include "core/base/locked_folder.hpp"
#include "core/job/host_access.hpp"
#include "sandbox/supervisor/cgroups/cgroups.hpp"
#include "sandbox/supervisor/spawn/identity.hpp"

namespace entomb {

// A workspace on disk.
struct Scratch {
  TemporaryFolder folder;
  std::string path;  // Of the job's own folder in it.
  // Nothing but the size of the file system caps it.
  MissingControls missing;
};

// Blocks. First removes what dead supervisors left in the same place.
Result<Scratch> make_scratch(const Request& request, const JobIdentity& identity, const HostAccess& access);

}  // namespace entomb
