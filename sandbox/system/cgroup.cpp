#include "sandbox/system/cgroup.hpp"

#include <sys/eventfd.h>
#include <sys/stat.h>

namespace entomb::launcher {
namespace {

Try<Fd> open_in(int folder, const char* name, int flags) { return open_file(Step::cgroup, folder, name, flags); }

}  // namespace

Try<Fd> make_cgroup(int parent, const char* name) {
  ENTOMB_TRY(check(Step::cgroup, ::mkdirat(parent, name, 0755)));
  return open_in(parent, name, O_PATH | O_DIRECTORY);
}

Try<Fd> make_oom_alarm(int folder, const Fd& oom_control) {
  ENTOMB_LET(Fd alarm, own(Step::resources, ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)));
  const Text registration(static_cast<uint64_t>(alarm.get()), " ", static_cast<uint64_t>(oom_control.get()));
  ENTOMB_TRY(write_file(Step::cgroup, folder, "cgroup.event_control", registration.view()));
  return alarm;
}

Try<> take_rings(const Fd& alarm, int64_t& rings) {
  eventfd_t count = 0;
  if (alarm && ::eventfd_read(alarm.get(), &count) < 0 && errno != EAGAIN) return Failure{Step::limits, errno};
  rings += static_cast<int64_t>(count);
  return success();
}

Try<> Cgroup::open_memory_v1(int folder, bool limit_swap) {
  ENTOMB_LET(memory_limit_, open_in(folder, "memory.limit_in_bytes", O_WRONLY));
  if (limit_swap) {
    ENTOMB_LET(swap_limit_, open_in(folder, "memory.memsw.limit_in_bytes", O_WRONLY));
  }
  ENTOMB_LET(memory_usage_, open_in(folder, "memory.usage_in_bytes", O_RDONLY));
  ENTOMB_LET(peak_, open_in(folder, "memory.max_usage_in_bytes", O_RDWR));
  ENTOMB_LET(memory_events_, open_in(folder, "memory.oom_control", O_RDONLY));
  ENTOMB_LET(oom_alarm_, make_oom_alarm(folder, memory_events_));
  oom_rings_ = 0;
  return success();
}

Try<> Cgroup::open_memory_v2(int folder, const wire::Hierarchies& hierarchies) {
  ENTOMB_LET(memory_limit_, open_in(folder, "memory.max", O_WRONLY));
  if (hierarchies.limit_swap) ENTOMB_TRY(write_file(Step::cgroup, folder, "memory.swap.max", "0"));
  ENTOMB_LET(memory_usage_, open_in(folder, "memory.current", O_RDONLY));
  ENTOMB_LET(peak_, open_in(folder, "memory.peak", hierarchies.can_keep_memory_group ? O_RDWR : O_RDONLY));
  ENTOMB_LET(memory_events_, open_in(folder, "memory.events", O_RDONLY));
  ENTOMB_LET(oom_group_, open_in(folder, "memory.oom.group", O_WRONLY));
  return write_text(Step::cgroup, oom_group_.get(), "1");
}

Try<> Cgroup::open(const wire::Hierarchies& hierarchies, size_t index, int folder) {
  v2_ = hierarchies.unified;
  const auto serves = [index](int hierarchy) { return hierarchy == static_cast<int>(index); };
  if (serves(hierarchies.memory))
    ENTOMB_TRY(v2_ ? open_memory_v2(folder, hierarchies) : open_memory_v1(folder, hierarchies.limit_swap));
  if (serves(hierarchies.pids)) {
    ENTOMB_LET(pids_limit_, open_in(folder, "pids.max", O_WRONLY));
    ENTOMB_LET(pids_events_, open_in(folder, "pids.events", O_RDONLY));
  }
  if (serves(hierarchies.cpu_usage)) {
    ENTOMB_LET(cpu_usage_, open_in(folder, v2_ ? "cpu.stat" : "cpuacct.usage", O_RDONLY));
  }
  Fd& entrance = v2_ ? unified_ : tasks_[index];
  ENTOMB_LET(entrance, v2_ ? open_in(folder, ".", O_PATH) : open_in(folder, "tasks", O_WRONLY));
  return success();
}

// On v2 the runner starts in its group, and on v1 it moves itself. Both avoid the RCU grace period that moving another
// process costs.
Try<pid_t> Cgroup::fork_runner() {
  const pid_t child = fork_with(0, unified_.get());
  ENTOMB_TRY(check(unified_ ? Step::cgroup : Step::resources, child));
  return child;
}

Try<> Cgroup::join() {
  for (const Fd& tasks : tasks_) {
    if (tasks) ENTOMB_TRY(write_text(Step::cgroup, tasks.get(), "0"));
  }
  close_entrances();
  return success();
}

void Cgroup::close_entrances() {
  unified_.reset();
  tasks_ = {};
}

Try<> Cgroup::write_limits(Limits limits) const {
  // v1's second limit covers memory plus swap, so making it equal leaves no swap. It may never be the lower of the two,
  // so where there can be an earlier limit, it is lifted first.
  if (swap_limit_ && likely_limits_) ENTOMB_TRY(write_text(Step::limits, swap_limit_.get(), "-1"));
  if (memory_limit_) ENTOMB_TRY(write_text(Step::limits, memory_limit_.get(), Text(limits.memory).view()));
  if (swap_limit_) ENTOMB_TRY(write_text(Step::limits, swap_limit_.get(), Text(limits.memory).view()));
  if (pids_limit_) ENTOMB_TRY(write_text(Step::limits, pids_limit_.get(), Text(limits.pids).view()));
  return success();
}

Try<> Cgroup::set_likely_limits(Limits limits) {
  likely_limits_ = limits;
  return write_limits(limits);
}

Try<> Cgroup::set_limits(Limits limits) const { return limits == likely_limits_ ? success() : write_limits(limits); }

Try<> Cgroup::kill_singly_on_oom() { return oom_group_ ? write_text(Step::limits, oom_group_.get(), "0") : success(); }

void Cgroup::close_controls() {
  memory_limit_.reset();
  swap_limit_.reset();
  oom_group_.reset();
  pids_limit_.reset();
}

Try<> Cgroup::start_over() {
  if (oom_group_) ENTOMB_TRY(write_text(Step::cgroup, oom_group_.get(), "1"));
  // On v2 this resets only what is read through the same fd.
  return write_text(Step::cgroup, peak_.get(), "0");
}

Try<bool> Cgroup::has_memory_events() const {
  ENTOMB_LET(const uint64_t kills, oom_kills());
  if (!v2_ || kills > 0) return kills > 0;
  ENTOMB_LET(const uint64_t times_at_limit, read_number(memory_events_.get(), "\nmax "));
  return times_at_limit > 0;
}

Try<int64_t> Cgroup::cpu_ns() const {
  ENTOMB_LET(const uint64_t used, read_number(cpu_usage_.get(), v2_ ? "usage_usec " : ""));
  return static_cast<int64_t>(v2_ ? used * 1000 : used);
}

Try<int64_t> Cgroup::oom_count() {
  if (!v2_) {
    ENTOMB_TRY(take_rings(oom_alarm_, oom_rings_));
    return oom_rings_;
  }
  ENTOMB_LET(const uint64_t count, read_number(memory_events_.get(), "\noom "));
  return static_cast<int64_t>(count);
}

std::array<int, Cgroup::fd_count> Cgroup::fds() const {
  return {unified_.get(),   memory_limit_.get(),  swap_limit_.get(),  pids_limit_.get(), peak_.get(),
          oom_alarm_.get(), memory_events_.get(), pids_events_.get(), cpu_usage_.get(),  tasks_[0].get(),
          tasks_[1].get(),  tasks_[2].get(),      tasks_[3].get(),    oom_group_.get(),  memory_usage_.get()};
}

std::array<int, 5> Cgroup::runner_fds() const {
  return {memory_limit_.get(), swap_limit_.get(), oom_group_.get(), pids_limit_.get(), cpu_usage_.get()};
}

}  // namespace entomb::launcher
