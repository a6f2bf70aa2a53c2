#pragma once

#include "core/layers/layer_stack.hpp"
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

// `spec` is from spec_for(), with its user and the attachments of an image and of caches added. `image` is as for
// make_targets_plain().
Result<Sources> find_sources(const Request& request, SandboxSpec spec, const LayerStack& image,
                             const FileAccess& file_access, const JobIdentity& identity, TreeStore& store);

}  // namespace entomb
