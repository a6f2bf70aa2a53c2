#pragma once

#include <memory>
#include <optional>

#include "core/base/fd.hpp"
#include "core/text/units.hpp"
#include "sandbox/supervisor/cgroups/memory_gauge.hpp"
#include "sandbox/wire/launcher.hpp"

// The limit on the memory of all jobs together. It makes the OOM killer act among the jobs, before a limit around
// Entomb makes it choose between them and the supervisor.
namespace entomb {

struct MemoryBound {
  std::optional<Size> total;                 // What all jobs may use together.
  std::optional<Size> enclosing;             // The lowest limit of the cgroups that Entomb is in.
  std::shared_ptr<const MemoryGauge> gauge;  // Only with a total.
};

// `folder` is the launcher's new, empty group in the memory hierarchy. Without `wanted`, the total is the enclosing
// limit less a reserve for Entomb's own processes.
Result<MemoryBound> limit_total_memory(const Fd& folder, const wire::Hierarchies& hierarchies,
                                       std::optional<Size> wanted);

// For a job that the OOM killer took while it was within its own limit.
Error explain_starvation(const MemoryBound& bound);
// For a sandbox that was ended to free its `files`.
Error explain_eviction(const MemoryBound& bound, Size files);

}  // namespace entomb
