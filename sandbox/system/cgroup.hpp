#pragma once

#include "sandbox/launcher/launcher.hpp"

namespace entomb::launcher {

// One job's cgroups, v1 or v2, as open files. A file of a controller that the host lacks is closed.
class JobGroup {
 public:
  // In the launcher.
  Try<> create(const Host& host, const wire::Order& order);

  // In init. Returns 0 in the runner, which must then call join().
  Try<pid_t> fork_runner();
  // In the runner.
  Try<> join();
  Try<> set_limits(const wire::Plan& plan);
  // These close the files that lead into the group, and those that can change it.
  void close_entrances();
  void close_controls();

  [[nodiscard]] bool counts_cpu() const { return static_cast<bool>(cpu_usage_); }
  [[nodiscard]] Try<int64_t> cpu_ns() const;
  [[nodiscard]] Try<uint64_t> peak_memory() const { return read_number(peak_.get()); }
  [[nodiscard]] Try<uint64_t> refused_forks() const { return read_number(pids_events_.get(), "max "); }
  // Processes that the OOM killer took, whichever limit it acted for.
  [[nodiscard]] Try<uint64_t> oom_kills() const { return read_number(memory_events_.get(), "oom_kill "); }
  // Whether the job ran out of memory at its own limit, and not only at one that it shares with others.
  Try<bool> reached_own_memory_limit();

  // v1 kills one process on OOM, not the group, so init must finish the work: this eventfd rings just before a kill.
  [[nodiscard]] int oom_alarm() const { return oom_alarm_.get(); }
  // Counts the rings, and silences the alarm.
  Try<> take_oom_alarms();

  static constexpr size_t fd_count = 10 + wire::max_hierarchies;
  [[nodiscard]] std::array<int, fd_count> fds() const;

 private:
  Try<> open_memory_v1(int parent, int folder, bool limit_swap);
  Try<> open_memory_v2(int folder, bool limit_swap);

  Fd unified_;
  std::array<Fd, wire::max_hierarchies> tasks_;
  Fd memory_limit_;
  Fd swap_limit_;
  Fd pids_limit_;
  Fd peak_;
  Fd memory_events_;
  Fd pids_events_;
  Fd cpu_usage_;
  // On v1 a group's alarm also rings for every limit above it. The alarm of the group above rings for only those, so
  // the difference of the two counts is the job's own.
  Fd oom_alarm_;
  Fd outer_oom_alarm_;
  int64_t own_oom_count_ = 0;
  bool v2_ = false;
};

// On v2, the leaf that every init lives in. Otherwise no fd.
Try<Fd> make_init_group(const Host& host);

void remove_group(const Host& host, const wire::Order& order);
// Tries a busy group again each millisecond.
void remove_all_groups(Host& host, int tries);

}  // namespace entomb::launcher
