#pragma once

#include <functional>
#include <memory>
#include <span>

#include "sandbox/supervisor/cgroups/cgroups.hpp"
#include "sandbox/supervisor/spawn/identity.hpp"

namespace entomb {

// A running launcher. Destroying it ends every job, and blocks until their processes and cgroups are gone.
class Launcher {
 public:
  virtual ~Launcher() = default;

  // Takes wire::BuildOrder messages.
  [[nodiscard]] virtual int socket() const = 0;
  // Readable once it has exited.
  [[nodiscard]] virtual int exit_fd() const = 0;
  [[nodiscard]] virtual const MissingControls& missing_controls() const = 0;
  [[nodiscard]] virtual MemoryBound memory_bound() const = 0;
};

// Must outlive the launchers that it starts.
using LauncherStarter = std::function<Result<std::unique_ptr<Launcher>>()>;

// Starts a keeper and its launcher from a binary inside this library, so no file has to be installed or found. Both
// hold `lock`, if it is open, until they exit.
LauncherStarter launcher_processes(const JobIdentity& identity, Fd lock, std::optional<Size> total_memory);

// send_message(), for the supervisor. Jobs of its own uid cannot make it fail by keeping fds in flight.
ssize_t send_to_launcher(int socket, std::string_view message, std::span<const int> fds, int flags = 0);

// Close-on-exec, with message boundaries.
Result<std::pair<Fd, Fd>> make_message_sockets();

}  // namespace entomb
