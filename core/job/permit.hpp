#pragma once

#include "core/job/host_access.hpp"
#include "core/job/request.hpp"
#include "core/job/share.hpp"

namespace entomb {

// Each of the jobs in which git, or a tool for images, works for a request. They cannot take that request's own limits:
// git needs more processes and memory than a judged program gets.
struct HelperLimits {
  Duration wall = Limits().wall;
  Size memory = Limits().memory;  // Beside the checkout's own files.
  uint64_t pids = Limits().pids;
  std::vector<unsigned> cores;
  std::optional<Cpus> cpus;
  // The least room for a checkout that the job will only overlay, however little the job itself may write.
  Size overlay_bytes = Limits().workspace;
  uint64_t overlay_files = Limits().files;
};

// What a job may take of the host, beside what its request's limits say. A policy narrows it.
struct Permit {
  HostAccess access;
  HelperLimits helpers;
  // Whom its helpers queue as. The supervisor unsets it for as long as the job holds a place, which they then use.
  std::optional<Share> helpers_queue_as = Share();
  // Under a policy, the highest limits that its principal may ask for. They bound a helper that runs code of the
  // principal's choice, as the maker of a warm template does.
  std::optional<Limits> ceilings;
  // Of the quarantine, for all jobs of its principal together. Unset: the whole store.
  std::optional<Size> most_stored;
  // Likewise, of the store of images and caches. Under a policy it is otherwise half of what the others leave.
  std::optional<Size> most_in_images;
  // Its principal's commands may reserve only half of the supervisor's fds, and of its memory for output.
  bool commands_have_a_share = false;
  std::optional<HostAccess> partner_access;  // Unset: the same as `access`.

  [[nodiscard]] bool is_under_policy() const { return ceilings.has_value(); }
};

}  // namespace entomb
