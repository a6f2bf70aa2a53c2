#pragma once

#include "core/job/lifecycle.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// A failure to build a sandbox, with its cause and its fix.
Error explain_build(const wire::Failure& failure, const SandboxSpec& spec);

// Whether it may pass by itself: namespaces that are still being destroyed count against the host's limits.
bool is_transient(const wire::Failure& failure);

// A failure of the runner, once it had its plan.
Lifecycle::Failed explain_start(const wire::Report& report, const Request& request);

}  // namespace entomb
