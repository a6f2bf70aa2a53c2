#pragma once

#include "core/job/command_lifecycle.hpp"
#include "sandbox/supervisor/specs/command_spec.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"
#include "sandbox/wire/init.hpp"

namespace entomb {

// A failure to build a sandbox, with its cause and its fix.
Error explain_build(const wire::Failure& failure, const SandboxSpec& spec);

// Whether it may pass by itself: namespaces that are still being destroyed count against the host's limits.
bool is_transient(const wire::Failure& failure);

// A failure of the runner, or init's failure to fork one.
CommandLifecycle::Failed explain_start(const wire::Report& report, const CommandSpec& command);

// For a sandbox whose connections could not be intercepted.
Error lack_of_interception(int error);

}  // namespace entomb
