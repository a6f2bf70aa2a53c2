#include "sandbox/system/cgroup.hpp"

#include <sys/eventfd.h>
#include <sys/stat.h>

#include "sandbox/system/cgroup_removal.hpp"

namespace entomb::launcher {
namespace {

Try<Fd> open_in(int folder, const char* name, int flags) { return open_file(Step::cgroup, folder, name, flags); }

Try<Fd> make_folder(int parent, const char* name) {
  ENTOMB_TRY(check(Step::cgroup, ::mkdirat(parent, name, 0755)));
  return open_in(parent, name, O_PATH | O_DIRECTORY);
}

// A memory group keeps its last job's page cache, so its figures never start clean.
uint64_t number_in(const Host& host, size_t hierarchy, const wire::Order& order) {
  return host.hierarchies.unified || static_cast<int>(hierarchy) == host.hierarchies.memory ? order.group : order.slot;
}

Text name_of_group(const Host& host, uint64_t number) {
  return host.hierarchies.unified ? Text(wire::v2_jobs_folder, "/", number) : Text(number);
}

Try<Fd> make_oom_alarm(int folder, const Fd& oom_control) {
  ENTOMB_LET(Fd alarm, own(Step::resources, ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)));
  const Text registration(static_cast<uint64_t>(alarm.get()), " ", static_cast<uint64_t>(oom_control.get()));
  ENTOMB_TRY(write_file(Step::cgroup, folder, "cgroup.event_control", registration.view()));
  return alarm;
}

Try<int64_t> take_rings(const Fd& alarm) {
  eventfd_t count = 0;
  if (::eventfd_read(alarm.get(), &count) < 0 && errno != EAGAIN) return Failure{Step::limits, errno};
  return static_cast<int64_t>(count);
}

}  // namespace

Try<> JobGroup::open_memory_v1(int parent, int folder, bool limit_swap) {
  ENTOMB_LET(memory_limit_, open_in(folder, "memory.limit_in_bytes", O_WRONLY));
  if (limit_swap) {
    ENTOMB_LET(swap_limit_, open_in(folder, "memory.memsw.limit_in_bytes", O_WRONLY));
  }
  ENTOMB_LET(peak_, open_in(folder, "memory.max_usage_in_bytes", O_RDONLY));
  ENTOMB_LET(memory_events_, open_in(folder, "memory.oom_control", O_RDONLY));
  // The outer alarm comes first, so that it never misses a ring that the job's own alarm has.
  ENTOMB_LET(const Fd outer_events, open_in(parent, "memory.oom_control", O_RDONLY));
  ENTOMB_LET(outer_oom_alarm_, make_oom_alarm(parent, outer_events));
  ENTOMB_LET(oom_alarm_, make_oom_alarm(folder, memory_events_));
  // If memory ran out meanwhile, the outer alarm has rung alone.
  ENTOMB_TRY(take_oom_alarms());
  own_oom_count_ = 0;
  return success();
}

Try<> JobGroup::open_memory_v2(int folder, bool limit_swap) {
  ENTOMB_LET(memory_limit_, open_in(folder, "memory.max", O_WRONLY));
  if (limit_swap) ENTOMB_TRY(write_file(Step::cgroup, folder, "memory.swap.max", "0"));
  ENTOMB_LET(peak_, open_in(folder, "memory.peak", O_RDONLY));
  ENTOMB_LET(memory_events_, open_in(folder, "memory.events", O_RDONLY));
  return write_file(Step::cgroup, folder, "memory.oom.group", "1");
}

Try<> JobGroup::create(const Host& host, const wire::Order& order) {
  const wire::Hierarchies& hierarchies = host.hierarchies;
  v2_ = hierarchies.unified;
  for (size_t i = 0; i < host.cgroups.size(); ++i) {
    const uint64_t number = number_in(host, i, order);
    const int parent = host.cgroups[i].get();
    const auto index = static_cast<int>(i);
    const Text name = name_of_group(host, number);
    ENTOMB_LET(Fd folder,
               number == order.group ? make_folder(parent, name.c_str()) : open_in(parent, name.c_str(), O_PATH));
    if (index == hierarchies.memory) {
      ENTOMB_TRY(v2_ ? open_memory_v2(folder.get(), hierarchies.limit_swap)
                     : open_memory_v1(parent, folder.get(), hierarchies.limit_swap));
    }
    if (index == hierarchies.pids) {
      ENTOMB_LET(pids_limit_, open_in(folder.get(), "pids.max", O_WRONLY));
      ENTOMB_LET(pids_events_, open_in(folder.get(), "pids.events", O_RDONLY));
    }
    if (index == hierarchies.cpu_usage) {
      ENTOMB_LET(cpu_usage_, open_in(folder.get(), v2_ ? "cpu.stat" : "cpuacct.usage", O_RDONLY));
    }
    if (v2_) {
      unified_ = std::move(folder);
    } else {
      ENTOMB_LET(tasks_[i], open_in(folder.get(), "tasks", O_WRONLY));
    }
  }
  return success();
}

// On v2 the runner starts in its group, and on v1 it moves itself. Both avoid the RCU grace period that moving another
// process costs.
Try<pid_t> JobGroup::fork_runner() {
  const pid_t child = fork_with(0, unified_.get());
  ENTOMB_TRY(check(unified_ ? Step::cgroup : Step::resources, child));
  return child;
}

Try<> JobGroup::join() {
  for (const Fd& tasks : tasks_) {
    if (tasks) ENTOMB_TRY(write_text(Step::cgroup, tasks.get(), "0"));
  }
  close_entrances();
  return success();
}

void JobGroup::close_entrances() {
  unified_.reset();
  tasks_ = {};
}

Try<> JobGroup::set_limits(const wire::Plan& plan) {
  // v1's second limit covers memory plus swap, so making it equal leaves no swap.
  if (memory_limit_) ENTOMB_TRY(write_text(Step::limits, memory_limit_.get(), Text(plan.memory).view()));
  if (swap_limit_) ENTOMB_TRY(write_text(Step::limits, swap_limit_.get(), Text(plan.memory).view()));
  if (pids_limit_) ENTOMB_TRY(write_text(Step::limits, pids_limit_.get(), Text(plan.pids).view()));
  return success();
}

void JobGroup::close_controls() {
  memory_limit_.reset();
  swap_limit_.reset();
  pids_limit_.reset();
}

Try<int64_t> JobGroup::cpu_ns() const {
  ENTOMB_LET(const uint64_t used, read_number(cpu_usage_.get(), v2_ ? "usage_usec " : ""));
  return static_cast<int64_t>(v2_ ? used * 1000 : used);
}

// The kernel rings from the outside in, so reading from the inside out never finds only the inner half of a ring.
Try<> JobGroup::take_oom_alarms() {
  ENTOMB_LET(const int64_t all, take_rings(oom_alarm_));
  ENTOMB_LET(const int64_t outer, take_rings(outer_oom_alarm_));
  own_oom_count_ += all - outer;
  return success();
}

Try<bool> JobGroup::reached_own_memory_limit() {
  if (v2_) {
    // Unlike "oom_kill", this counts only for the group whose limit it was.
    ENTOMB_LET(const uint64_t count, read_number(memory_events_.get(), "\noom "));
    return count > 0;
  }
  ENTOMB_TRY(take_oom_alarms());
  return own_oom_count_ > 0;
}

std::array<int, JobGroup::fd_count> JobGroup::fds() const {
  return {unified_.get(),   memory_limit_.get(),  swap_limit_.get(),  pids_limit_.get(),     peak_.get(),
          oom_alarm_.get(), memory_events_.get(), pids_events_.get(), cpu_usage_.get(),      tasks_[0].get(),
          tasks_[1].get(),  tasks_[2].get(),      tasks_[3].get(),    outer_oom_alarm_.get()};
}

Try<Fd> make_init_group(const Host& host) {
  if (!host.hierarchies.unified || host.cgroups.size() == 0) return Fd();
  const int parent = host.cgroups[0].get();
  // To start the runner in its group, init must be able to write cgroup.procs of the folder above both.
  if (host.identity.privileged) {
    ENTOMB_TRY(check(Step::cgroup, ::fchownat(parent, "cgroup.procs", host.identity.uid, host.identity.gid, 0)));
  }
  return make_folder(parent, "inits");
}

void remove_group(const Host& host, const wire::Order& order) {
  for (size_t i = 0; i < host.cgroups.size(); ++i) {
    if (const uint64_t number = number_in(host, i, order))
      ::unlinkat(host.cgroups[i].get(), name_of_group(host, number).c_str(), AT_REMOVEDIR);
  }
}

void remove_all_groups(Host& host, int tries) {
  for (size_t i = 0; i < host.cgroups.size(); ++i) {
    Fd& folder = host.cgroups[i];
    for (int tried = 0; folder && tried < tries; ++tried) {
      if (tried > 0) ::usleep(1000);
      if (remove_cgroups(folder.get(), host.hierarchies.folder_name.data()) || errno != EBUSY) folder.reset();
    }
  }
}

}  // namespace entomb::launcher
