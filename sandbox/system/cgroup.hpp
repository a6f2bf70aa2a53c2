#pragma once

#include <optional>

#include "sandbox/system/system.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb::launcher {

// One command's cgroup in each hierarchy, v1 or v2, as open files. A file of a controller that the host lacks is
// closed, and reads as 0.
class Cgroup {
 public:
  struct Limits {
    uint64_t memory;
    uint64_t pids;
    bool operator==(const Limits&) const = default;
  };

  // Opens the files of `folder`, which is the group in the hierarchy with this index.
  Try<> open(const wire::Hierarchies& hierarchies, size_t index, int folder);

  // In init. Returns 0 in the runner, which must then call join().
  Try<pid_t> fork_runner();
  // In init, before it forks into a used group. It writes limits that the next command is likely to want, which takes
  // that work out of the command's start.
  Try<> set_likely_limits(Limits limits);
  // In the runner.
  Try<> join();
  Try<> set_limits(Limits limits) const;
  Try<> kill_singly_on_oom();
  // These close the files that lead into the group, and those that can change it.
  void close_entrances();
  void close_controls();
  // In an init that keeps the memory group. It undoes kill_singly_on_oom(), and resets the peak.
  Try<> start_over();

  [[nodiscard]] bool can_be_entered() const { return unified_ || tasks_[0]; }
  [[nodiscard]] bool counts_cpu() const { return static_cast<bool>(cpu_usage_); }
  [[nodiscard]] Try<int64_t> cpu_ns() const;
  [[nodiscard]] Try<uint64_t> memory() const { return read_number(memory_usage_.get()); }
  [[nodiscard]] Try<uint64_t> peak_memory() const { return read_number(peak_.get()); }
  [[nodiscard]] Try<uint64_t> refused_forks() const { return read_number(pids_events_.get(), "max "); }
  // Processes that the OOM killer took, whichever limit it acted for.
  [[nodiscard]] Try<uint64_t> oom_kills() const { return read_number(memory_events_.get(), "oom_kill "); }
  // Whether a process was killed for memory, or on v2, whether the limit was met at all.
  [[nodiscard]] Try<bool> has_memory_events() const;
  // How often memory has run out: on v2 at this group's limit, and on v1 at that or any limit above it.
  Try<int64_t> oom_count();
  // v1 kills one process on OOM, not the group, so init must finish the work. This eventfd rings just before a kill,
  // until oom_count() is called.
  [[nodiscard]] int oom_alarm() const { return oom_alarm_.get(); }

  static constexpr size_t fd_count = 11 + wire::max_hierarchies;
  [[nodiscard]] std::array<int, fd_count> fds() const;
  // Those that a runner still needs once it has joined.
  [[nodiscard]] std::array<int, 5> runner_fds() const;

 private:
  [[nodiscard]] Try<> write_limits(Limits limits) const;
  Try<> open_memory_v1(int folder, bool limit_swap);
  Try<> open_memory_v2(int folder, const wire::Hierarchies& hierarchies);

  Fd unified_;
  std::array<Fd, wire::max_hierarchies> tasks_;
  Fd memory_limit_;
  Fd swap_limit_;
  Fd oom_group_;  // Only on v2.
  Fd pids_limit_;
  Fd peak_;
  Fd memory_usage_;
  Fd memory_events_;
  Fd pids_events_;
  Fd cpu_usage_;
  Fd oom_alarm_;
  std::optional<Limits> likely_limits_;
  int64_t oom_rings_ = 0;
  bool v2_ = false;
};

// Makes a group in the open folder `parent`, and opens it.
Try<Fd> make_cgroup(int parent, const char* name);

// v1 only: an eventfd that counts each time that memory runs out at the limit of `folder`, or at one above it.
Try<Fd> make_oom_alarm(int folder, const Fd& oom_control);
// Adds the rings since the last call to `rings`.
Try<> take_rings(const Fd& alarm, int64_t& rings);

}  // namespace entomb::launcher
