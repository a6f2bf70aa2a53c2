#pragma once

#include <stop_token>

#include "core/job/host_access.hpp"
#include "core/store/quarantine.hpp"
#include "sandbox/supervisor/specs/sandbox_files.hpp"

namespace entomb {

// What a job's files may come from. Safe to use from any thread.
struct FileAccess {
  HostAccess access;
  Quarantine* store = nullptr;
  std::string principal;
  std::stop_token stop;  // Is told to stop once the step that uses this is cancelled.
  std::shared_ptr<const SandboxFiles> checkout;

  // Fails once `stop` says so. Long work asks this at every step.
  [[nodiscard]] Result<> go_on() const;
  // A host path or an artifact. For a host path, `artifact` is empty.
  [[nodiscard]] Result<Quarantine::Opened> open(const Source& source) const;
  // The job reads stdin as it comes, so an artifact is verified first.
  [[nodiscard]] Result<Fd> open_stdin(const Source& source) const;
};

}  // namespace entomb
