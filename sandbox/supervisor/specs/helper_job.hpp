#pragma once

#include <functional>

#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// A job that Entomb runs for another job. Its command is trusted, but what it reads is not.
struct HelperJob {
  Request request;
  std::vector<SandboxSpec::Attachment> attachments;
  bool seal_home = false;                             // Its home is handed over read-only.
  std::function<void(std::string_view)> on_progress;  // Is given its stderr as that comes.
  std::shared_ptr<const void> in_use;                 // Is kept until its last process is dead, even after a cancel.
};

// Its files go where those of `parent`, the request that it works for, would: on disk, or in memory beyond its own.
inline void give_room(HelperJob& job, const Request& parent, Size bytes, uint64_t files) {
  Limits& limits = job.request.limits;
  job.request.scratch = parent.scratch;
  limits.workspace = bytes;
  limits.files = files;
  if (parent.scratch.empty()) limits.memory.bytes += bytes.bytes;
}

}  // namespace entomb
