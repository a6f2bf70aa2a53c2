#pragma once

#include "sandbox/init/kept_group.hpp"

namespace entomb::launcher {

// What init knows of the cgroups above and beneath its main command's. Each further command of an open sandbox has a
// group beneath the sandbox's, which is named by the number of the first command that had it. A resident init's jobs
// have a group that can be replaced, beneath one that stays.
class CgroupNest {
 public:
  explicit CgroupNest(const wire::Hierarchies& hierarchies) : hierarchies_(hierarchies) {}

  // In the launcher. `parent` is the v1 memory group that holds all sandboxes.
  Try<> watch_outer_limits(int parent);
  // In the launcher, for an open sandbox or a resident init. `mount` must have its group as its root, so that no path
  // leads out.
  void give_folder(size_t hierarchy, Fd mount) { folders_[hierarchy] = std::move(mount); }

  // For a resident init: the hierarchy in which a job may need a new group, or -1. A memory group can keep its last
  // job's page cache, and then its figures do not start clean.
  [[nodiscard]] int renewed_hierarchy() const { return hierarchies_.unified ? 0 : hierarchies_.memory; }
  // In the launcher, for its first job, and then in init. They leave `group` open, and as good as new.
  Try<> make_first_job_group(Cgroup& group) const;
  Try<> renew_job_group(Cgroup& group);

  // Once the sandbox's own group holds no process.
  Try<> begin_nesting(uint64_t most_processes);
  // On v1 a runner moves into its group, which the kernel allows even past the limit on processes.
  [[nodiscard]] Try<> check_room_for_runner() const;
  Try<> make_child(uint32_t command, Cgroup& child) const;
  // Once it is empty. On true, it is ready for another command.
  Try<bool> pass_child_on(uint32_t command, Cgroup& child, KeptGroup& kept) const;
  // False if the kernel does not let go of it yet.
  [[nodiscard]] bool remove_child(uint32_t command) const;
  [[nodiscard]] Try<> kill_singly_on_oom(uint32_t command) const;
  // Zombies count too.
  [[nodiscard]] Try<uint64_t> count_processes(uint32_t command) const;
  // After SIGKILL the group can fork no more. A fork that was under way may still appear, so repeat it until none is
  // left.
  [[nodiscard]] Try<> signal_child(uint32_t command, int signal) const;

  // A number that grows each time that memory runs out at the group's limit or its sandbox's, and not when it runs out
  // at a limit that all sandboxes share.
  Try<int64_t> count_own_ooms(Cgroup& group);
  // From Linux 6.11 on, v2 counts a refused fork for the group whose limit it was, and not for the one that forked.
  [[nodiscard]] Try<uint64_t> forks_refused_by_sandbox() const {
    return read_number(sandbox_pids_events_.get(), "max ");
  }

  [[nodiscard]] const wire::Hierarchies& hierarchies() const { return hierarchies_; }

  static constexpr size_t fd_count = 1 + wire::max_hierarchies;
  [[nodiscard]] std::array<int, fd_count> fds() const;

 private:
  [[nodiscard]] int renewed_folder() const {
    return renewed_hierarchy() < 0 ? -1 : folders_[static_cast<size_t>(renewed_hierarchy())].get();
  }
  Try<> make_job_group(Cgroup& group) const;
  [[nodiscard]] bool is_nested(size_t hierarchy) const;
  [[nodiscard]] int pids_folder() const { return folders_[static_cast<size_t>(hierarchies_.pids)].get(); }

  const wire::Hierarchies& hierarchies_;
  std::array<Fd, wire::max_hierarchies> folders_;
  KeptGroup kept_;
  Fd outer_alarm_;  // These four on v1.
  Fd sandbox_processes_;
  uint64_t most_processes_ = 0;
  int64_t outer_rings_ = 0;
  Fd sandbox_memory_events_;  // These two on v2.
  Fd sandbox_pids_events_;
};

}  // namespace entomb::launcher
