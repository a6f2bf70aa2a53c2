#include "sandbox/init/cgroup_nest.hpp"

#include <csignal>

namespace entomb::launcher {
namespace {

constexpr const char* job_group = "job";

// A process that has been reaped can stay in its group for a moment longer.
template <class Attempt>
Try<> once_group_is_empty(const Attempt& attempt) {
  constexpr int most_tries = 1000;
  for (int tries = 1;; ++tries) {
    const Try<> outcome = attempt();
    if (outcome || outcome.error().error != EBUSY || tries == most_tries) return outcome;
    ::usleep(1000);
  }
}

}  // namespace

Try<> CgroupNest::watch_outer_limits(int parent) {
  ENTOMB_LET(const Fd events, open_file(Step::cgroup, parent, "memory.oom_control", O_RDONLY));
  ENTOMB_LET(outer_alarm_, make_oom_alarm(parent, events));
  return success();
}

Try<> CgroupNest::make_first_job_group(Cgroup& group) const {
  const auto enable = [&](const char* controller) {
    return write_file(Step::cgroup, renewed_folder(), "cgroup.subtree_control", controller);
  };
  if (hierarchies_.unified) {
    if (hierarchies_.memory >= 0) ENTOMB_TRY(enable("+memory"));
    if (hierarchies_.pids >= 0) ENTOMB_TRY(enable("+pids"));
    (void)enable("+cpu");  // It enforces no limit, but the JVM looks for it.
  }
  return make_job_group(group);
}

Try<> CgroupNest::renew_job_group(Cgroup& group) {
  if (renewed_folder() < 0) return success();
  ENTOMB_LET(const bool is_kept, kept_.pass_on(hierarchies_, renewed_folder(), job_group, group));
  if (is_kept) return success();
  kept_ = {};
  ENTOMB_TRY(
      once_group_is_empty([&] { return check(Step::cgroup, ::unlinkat(renewed_folder(), job_group, AT_REMOVEDIR)); }));
  return make_job_group(group);
}

Try<> CgroupNest::make_job_group(Cgroup& group) const {
  ENTOMB_LET(const Fd folder, make_cgroup(renewed_folder(), job_group));
  return group.open(hierarchies_, static_cast<size_t>(renewed_hierarchy()), folder.get());
}

Try<> CgroupNest::begin_nesting(uint64_t most_processes) {
  // The supervisor opens no sandbox without the pids controller, which is how a command's processes are found.
  require(hierarchies_.pids >= 0 && pids_folder() >= 0);
  if (!hierarchies_.unified) {
    most_processes_ = most_processes;
    ENTOMB_LET(sandbox_processes_, open_file(Step::cgroup, pids_folder(), "pids.current", O_RDONLY));
    return success();
  }
  const int folder = folders_[0].get();
  const bool has_memory = hierarchies_.memory >= 0;
  if (has_memory) {
    ENTOMB_TRY(write_file(Step::cgroup, folder, "memory.oom.group", "0"));
    ENTOMB_LET(sandbox_memory_events_, open_file(Step::cgroup, folder, "memory.events.local", O_RDONLY));
  }
  sandbox_pids_events_.reset(::openat(folder, "pids.events.local", O_RDONLY | O_CLOEXEC));
  return once_group_is_empty([&] {
    return write_file(Step::cgroup, folder, "cgroup.subtree_control", has_memory ? "+memory +pids" : "+pids");
  });
}

// A hierarchy that only shares the cores out measures nothing, so there a command stays in the sandbox's group.
bool CgroupNest::is_nested(size_t hierarchy) const {
  const auto index = static_cast<int>(hierarchy);
  return index == hierarchies_.memory || index == hierarchies_.pids || index == hierarchies_.cpu_usage;
}

Try<> CgroupNest::check_room_for_runner() const {
  if (hierarchies_.unified) return success();
  ENTOMB_LET(const uint64_t processes, read_number(sandbox_processes_.get()));
  if (processes >= most_processes_) return Failure{Step::resources, EAGAIN};
  return success();
}

Try<> CgroupNest::make_child(uint32_t command, Cgroup& child) const {
  for (size_t i = 0; i < folders_.size() && folders_[i]; ++i) {
    ENTOMB_LET(const Fd own, is_nested(i) ? make_cgroup(folders_[i].get(), Text(command).c_str()) : Fd());
    ENTOMB_TRY(child.open(hierarchies_, i, own ? own.get() : folders_[i].get()));
  }
  return success();
}

Try<bool> CgroupNest::pass_child_on(uint32_t command, Cgroup& child, KeptGroup& kept) const {
  return kept.pass_on(hierarchies_, renewed_folder(), Text(command).c_str(), child);
}

bool CgroupNest::remove_child(uint32_t command) const {
  bool busy = false;
  for (size_t i = 0; i < folders_.size(); ++i) {
    if (is_nested(i)) busy |= ::unlinkat(folders_[i].get(), Text(command).c_str(), AT_REMOVEDIR) < 0 && errno == EBUSY;
  }
  return !busy;
}

Try<> CgroupNest::kill_singly_on_oom(uint32_t command) const {
  if (!hierarchies_.unified || hierarchies_.memory < 0) return success();
  return write_file(Step::cgroup, folders_[0].get(), Text(command, "/memory.oom.group").c_str(), "0");
}

Try<uint64_t> CgroupNest::count_processes(uint32_t command) const {
  ENTOMB_LET(const Fd count, open_file(Step::cgroup, pids_folder(), Text(command, "/pids.current").c_str(), O_RDONLY));
  return read_number(count.get());
}

// The list has the pids of init's own namespace. One that is reused before the signal would be of the same sandbox.
Try<> CgroupNest::signal_child(uint32_t command, int signal) const {
  if (signal == SIGKILL) ENTOMB_TRY(write_file(Step::cgroup, pids_folder(), Text(command, "/pids.max").c_str(), "0"));
  ENTOMB_LET(const Fd list, open_file(Step::cgroup, pids_folder(), Text(command, "/cgroup.procs").c_str(), O_RDONLY));
  std::array<char, 4096> lines;
  pid_t process = 0;
  while (const ssize_t size = ::read(list.get(), lines.data(), lines.size())) {
    ENTOMB_TRY(check(Step::cgroup, size));
    for (const char character : std::span(lines).first(static_cast<size_t>(size))) {
      if (character != '\n') {
        process = process * 10 + (character - '0');
      } else if (const pid_t whole = std::exchange(process, 0); whole > 1) {
        ::kill(whole, signal);
      }
    }
  }
  return success();
}

// On v1 a group's alarm also rings for every limit above it, and the outer alarm rings for only the shared ones. The
// kernel rings from the outside in, so reading from the inside out never finds only the inner half of a ring.
Try<int64_t> CgroupNest::count_own_ooms(Cgroup& group) {
  ENTOMB_LET(const int64_t in_group, group.oom_count());
  ENTOMB_TRY(take_rings(outer_alarm_, outer_rings_));
  ENTOMB_LET(const uint64_t in_sandbox, read_number(sandbox_memory_events_.get(), "\noom "));
  return in_group - outer_rings_ + static_cast<int64_t>(in_sandbox);
}

std::array<int, CgroupNest::fd_count> CgroupNest::fds() const {
  return {outer_alarm_.get(), folders_[0].get(), folders_[1].get(), folders_[2].get(), folders_[3].get()};
}

}  // namespace entomb::launcher
