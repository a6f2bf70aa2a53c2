#pragma once

#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// A job that Entomb runs for its own purposes, with mounts that no request could name.
struct HelperJob {
  Request request;
  std::vector<SandboxSpec::Attachment> attachments;
  bool seal_home = false;  // Its home is handed over read-only.
};

}  // namespace entomb
