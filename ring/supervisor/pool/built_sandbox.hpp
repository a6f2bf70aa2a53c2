#pragma once

#include "ring/supervisor/commands/runner.hpp"
#include "ring/supervisor/pool/exit_watch.hpp"

namespace entomb {

// A sandbox whose first runner is ready. It is used once, and then goes back to the pool.
struct BuiltSandbox {
  // These belong to its init, which may outlast it.
  uint64_t group = 0;
  uint64_t epoch = 0;  // The pool's, when init was forked.
  Fd control;
  std::unique_ptr<ExitWatch> init;  // Unset until its first sandbox is ready.
  bool has_served = false;          // If so, it is for one principal only.
  uint64_t last_peak_memory = 0;    // Until init renews or exits, its last job's files may hold that much.

  Runner runner;
  std::array<Fd, wire::network_socket_count> sockets;  // They lie in its network namespace.
  wire::Failure why_not_intercepted;
};

}  // namespace entomb
