#pragma once

#include <stop_token>

#include "core/job/host_access.hpp"
#include "core/store/quarantine.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"
#include "sandbox/supervisor/specs/scratch.hpp"

namespace entomb {

// What a job's files may come from. Safe to use from any thread.
struct FileAccess {
  HostAccess access;
  Quarantine* store = nullptr;
  std::string principal;
  std::stop_token stop;  // Is told to stop once the job has no more use for its files.
  std::shared_ptr<const SandboxFiles> checkout;

  // Fails once `stop` says so. Long work asks this at every step.
  [[nodiscard]] Result<> go_on() const;
  // A host path or an artifact. For a host path, `artifact` is empty.
  [[nodiscard]] Result<Quarantine::Opened> open(const Source& source) const;
};

// What must be found on the host before a job can have a sandbox.
struct Sources {
  SandboxSpec spec;
  Fd standard_input;
  std::optional<Scratch> scratch;
};

// Whether find_sources() touches the host, and so can block.
bool has_host_sources(const Request& request);

// `spec` brings what the request does not say: a piped stdin, and a helper's attachments.
Result<Sources> find_sources(const Request& request, SandboxSpec spec, const FileAccess& file_access,
                             const JobIdentity& identity);

}  // namespace entomb
