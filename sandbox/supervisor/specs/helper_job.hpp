#pragma once

#include <functional>

#include "sandbox/supervisor/specs/job_user.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// A job that Entomb runs for another job. Its command is trusted, but what it reads is not.
struct HelperJob {
  Request request;
  std::vector<SandboxSpec::Attachment> attachments;
  bool seal_home = false;               // Its home is handed over read-only.
  std::shared_ptr<const JobUser> user;  // If set, it takes the place of the request's.
  std::string id;                       // If empty, it gets a new one.
  std::shared_ptr<const Fd> program;    // If set, this is executed in place of argv[0].
  std::function<void(Stream, std::string_view)> on_output;
  std::shared_ptr<const void> in_use;  // Is kept until its last process is dead, even after a cancel.
};

// Its files go where those of `parent`, the request that it works for, would: on disk, or in memory beyond its own.
inline void give_room(HelperJob& job, const Request& parent, Size bytes, uint64_t files) {
  Limits& limits = job.request.limits;
  job.request.scratch = parent.scratch;
  limits.workspace = bytes;
  limits.files = files;
  if (parent.limits.disk != Size()) limits.disk = std::max(parent.limits.disk, bytes);
  if (!parent.is_on_disk()) limits.memory.bytes += bytes.bytes;
}

}  // namespace entomb
