#pragma once

#include "core/job/job_result.hpp"
#include "sandbox/supervisor/probes/disk_use.hpp"

// What the watch on a sandbox's disk and its last measurement have in common.
namespace entomb {

inline DiskUse disk_limit_of(const Request& request) {
  constexpr uint64_t folders_of_init = 32;
  const uint64_t of_overlays = 8 * (request.overlays.size() + request.caches.size());
  return {request.limits.disk, request.limits.files + folders_of_init + of_overlays};
}

inline void note_excess(const DiskUse& use, const Request& request, JobResult& result) {
  result.verdict = Verdict::disk_limit;
  result.exit_code.reset();
  result.signal.reset();
  if (!result.hit("disk")) result.limits_hit.emplace_back("disk");
  if (use.files > disk_limit_of(request).files && !result.hit("files")) result.limits_hit.emplace_back("files");
}

}  // namespace entomb
