#pragma once

#include "core/job/sandbox_lifecycle.hpp"
#include "ring/supervisor/partner/partnership.hpp"
#include "ring/supervisor/sandboxes/open_sandbox.hpp"
#include "ring/supervisor/sandboxes/sandbox_network.hpp"
#include "sandbox/image/job_trees.hpp"

namespace entomb {

// Why an open sandbox is being closed.
enum class Closing { not_yet, asked, idle, drain };

// What the steps of one sandbox hand to each other. The sandbox owns it, and so owns the job's files until the last
// step releases them. What only one step needs is a member of that step.
struct StepContext {
  JobServices& services;
  Command& main;
  InitLink& init;
  const SandboxLifecycle& lifecycle;
  std::function<void()> on_step_done;

  std::string build_step;  // See Submission.

  // From the steps that prepare.
  SandboxSpec spec;
  MissingControls missing;
  JobTrees trees;
  std::shared_ptr<const TemporaryFolder> scratch;  // Until it is a part of `files`.
  HeldVolumes volumes;
  std::shared_ptr<const DiskProbe> disk_probe;
  std::vector<std::string> mount_fields;  // The field of each of the sandbox's mounts, by its number.
  BuiltSandbox built;
  std::unique_ptr<Partnership> partnership;

  // Of an open sandbox.
  std::unique_ptr<OpenSandbox> open;                      // Null until it is open.
  std::string saved_as;                                   // The name under which it was saved as it was closed.
  Closing closing = Closing::not_yet;                     // The first reason stands.
  std::optional<std::vector<std::string>> changed_rules;  // They take the place of the request's, in its forks too.

  std::unique_ptr<SandboxNetwork> network;  // Null until it is needed, and again after end_network().

  // For the steps that harvest.
  bool has_run = false;  // Init has reported the end of a main command that had started.
  // Each of these is null unless a step needs it, and the command that leaves it has run.
  std::shared_ptr<const SandboxFiles> files;
  std::shared_ptr<const SandboxFiles> partners_files;
  std::shared_ptr<const SandboxFiles> patch;

  SandboxNetwork& need_network() {
    const auto set_in_use = [this](bool is_in_use) {
      if (open) open->set_in_use(is_in_use);
    };
    if (!network) network = std::make_unique<SandboxNetwork>(services, main, init, set_in_use);
    return *network;
  }

  void end_network() {
    if (network) std::exchange(network, {})->report();
  }

  [[nodiscard]] size_t number_of_mount(const std::string& field) const {
    const auto found = std::ranges::find(mount_fields, field);
    require(found != mount_fields.end(), "a step asked for a mount that the sandbox has not");
    return static_cast<size_t>(found - mount_fields.begin());
  }
};

}  // namespace entomb
