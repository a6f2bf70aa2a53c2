#pragma once

#include <deque>
#include <optional>

#include "ring/loop/loop.hpp"
#include "sandbox/supervisor/spawn/launcher_process.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// The loop's side of the launcher: orders go out without blocking, and a launcher that dies is replaced.
class LauncherLink {
 public:
  LauncherLink(Loop& loop, const JobIdentity& identity, LauncherStarter starter)
      : loop_(loop), identity_(identity), starter_(std::move(starter)) {}

  // Starts a launcher if none runs. That blocks briefly, but no job has a process then, so no deadline waits.
  Result<> ensure_running();
  // If the launcher dies first, the order's fds are closed.
  void send(std::string order, std::vector<Fd> fds = {});

  // The number for the cgroups of a new init.
  uint64_t next_group() { return ++groups_; }
  // Removes them, once that init is gone.
  void release(uint64_t group);

  // Counts the launchers that have been started.
  [[nodiscard]] uint64_t generation() const { return generation_; }
  [[nodiscard]] const JobIdentity& identity() const { return identity_; }
  [[nodiscard]] const MissingControls& missing_controls() const { return missing_; }
  [[nodiscard]] const MemoryBound& memory_bound() const { return memory_bound_; }
  // Why the launcher could not set itself up, if that is why it died.
  [[nodiscard]] std::optional<wire::Failure> failure();

 private:
  struct Queued {
    std::string order;
    std::vector<Fd> fds;
  };
  void send_releases();
  void flush();
  void drop();

  Loop& loop_;
  JobIdentity identity_;
  LauncherStarter starter_;
  MissingControls missing_;
  MemoryBound memory_bound_;
  std::unique_ptr<Launcher> process_;
  std::optional<wire::Failure> failure_;
  std::deque<Queued> queue_;
  std::vector<std::string> releases_;
  uint64_t generation_ = 0;
  uint64_t groups_ = 0;
  uint64_t last_dead_group_ = 0;
  Pending writable_;
  Pending lull_;
  Pending exited_;
};

}  // namespace entomb
