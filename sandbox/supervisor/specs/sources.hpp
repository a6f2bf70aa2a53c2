#pragma once

#include "sandbox/supervisor/specs/file_access.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"
#include "sandbox/supervisor/specs/scratch.hpp"

namespace entomb {

// What must be found on the host before a job can have a sandbox.
struct Sources {
  SandboxSpec spec;
  std::optional<Scratch> scratch;
};

// Whether find_sources() touches the host, and so can block.
bool has_host_sources(const Request& request);

// `spec` is from spec_for(), with the attachments of an image and of caches added.
Result<Sources> find_sources(const Request& request, SandboxSpec spec, const FileAccess& file_access,
                             const JobIdentity& identity);

}  // namespace entomb
