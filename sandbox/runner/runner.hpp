#pragma once

#include <algorithm>

#include "sandbox/system/cgroup.hpp"
#include "sandbox/system/network.hpp"
#include "sandbox/system/quotas.hpp"
#include "sandbox/wire/runner.hpp"

namespace entomb::launcher {

// What a runner tells init, in memory that the two share. It leaves the runner with exec, so no command ever sees it.
struct Handover {
  // The runner's fds for a warm start. They stay open through exec, so the dump must be entered.
  struct Dump {
    int file;
    int note;
    bool awaits_entry;
  };

  wire::CommandSpec spec;
  bool took_spec;
  bool is_pinned;
  Dump dump;
  wire::ColdStart cold_start;
  Failure failure;
  wire::FailedPath failed_path;
  int64_t started_ns;
  // What had been used by the time of exec.
  int64_t cpu_ns;
  int64_t user_ns;
  int64_t system_ns;
};

constexpr Cgroup::Limits cgroup_limits_of(const wire::CommandSpec& spec) {
  return {std::min(spec.memory, UINT64_MAX / 2) + spec.memory_for_stdin(), spec.pids};
}

// What a runner asks of init, on the socket between them.
enum class RunnerRequest : char {
  watch_calls,    // Carries the listener of its seccomp filter.
  take_note,      // Carries the eventfd on which a warm start says why it has turned cold.
  take_terminal,  // Carries the master side of its terminal, and then the command's side.
  cap_workspace,  // As its spec says. It then waits until init lets it go on.
};

// What a runner keeps of init's.
struct Runner {
  const wire::BuildOrder& order;
  const wire::Hierarchies& hierarchies;
  uint32_t command;
  int control;
  int init;        // A socket. Init sends a byte on it when the mounts are in place.
  int stdin_file;  // An empty memfd. Init holds it too, so a job that closes its stdin gains no memory.
  NetworkSockets sockets;
  Failure why_not_intercepted;
  const Quotas& quotas;
  Cgroup& group;
  Handover& handover;
  bool is_first;  // Of its init.
  dev_t own_device;
};

// Confines the calling process, reports it ready, waits for a CommandSpec, and does what that says.
[[noreturn]] void become_runner(Runner& runner);

}  // namespace entomb::launcher
