#include "sandbox/init/warden.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#include <algorithm>
#include <bit>
#include <csignal>

namespace entomb::launcher {
namespace {

constexpr int64_t millisecond = 1'000'000;
constexpr int64_t second = 1000 * millisecond;

// ESRCH means that no other process is left.
Try<> signal_all(int signal) {
  if (::kill(-1, signal) < 0 && errno != ESRCH) return Failure{Step::resources, errno};
  return success();
}

}  // namespace

Try<> try_watch_calls() {
  ENTOMB_LET(const Fd file, open_file(Step::root, AT_FDCWD, "/dev/null", O_RDONLY));
  ENTOMB_LET(Fd spare, open_file(Step::root, AT_FDCWD, "/dev/null", O_RDONLY));
  uint32_t next = 0;
  const auto expect = [&next](bool worked) -> Try<> {
    if (!worked) return Failure{Step::calls, errno, next};
    ++next;
    return success();
  };
  char byte = 0;
  struct statfs space{};
  const timespec no_time{};
  rusage usage{};
  static_assert(std::size(wire::watch_calls) == 8, "the calls below are in the order of that list");
  ENTOMB_TRY(expect(::close(spare.release()) == 0));
  ENTOMB_TRY(expect(::syscall(SYS_close_range, ~0U, ~0U, 0) == 0));
  ENTOMB_TRY(expect(::pread(file.get(), &byte, 1, 0) == 0));
  ENTOMB_TRY(expect(::fstatfs(file.get(), &space) == 0));
  ENTOMB_TRY(expect(::ppoll(nullptr, 0, &no_time, nullptr) == 0));
  ENTOMB_TRY(expect(::kill(0, 0) == 0));
  ENTOMB_TRY(expect(::waitpid(-1, nullptr, WNOHANG) < 0 && errno == ECHILD));
  return expect(::getrusage(RUSAGE_SELF, &usage) == 0);
}

// SIGCHLD is blocked. Any other signal from inside the namespace has no handler, so the kernel drops it.
Try<Fd> watch_for_deaths() {
  sigset_t children;
  ::sigemptyset(&children);
  ::sigaddset(&children, SIGCHLD);
  return own(Step::resources, ::signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK));
}

Try<bool> Warden::watch(Fd before_exec, const Fd& deaths) {
  for (;;) {
    std::array<pollfd, 4> events{{{before_exec.get(), POLLIN, 0},
                                  {deaths.get(), POLLIN, 0},
                                  {parts_.control, POLLIN, 0},
                                  {parts_.group.oom_alarm(), POLLIN, 0}}};
    ENTOMB_TRY(await(events));
    const auto& [executed, died, ordered, short_of_memory] = events;
    if (executed.revents != 0) {
      before_exec.reset();
      ENTOMB_TRY(note_start());
    }
    if (signalfd_siginfo death{}; died.revents != 0) {
      ENTOMB_TRY(check(Step::resources, ::read(deaths.get(), &death, sizeof death)));
      ENTOMB_LET(const bool any_left, reap(WNOHANG));
      if (!any_left) break;
    }
    if (ordered.revents != 0) ENTOMB_TRY(obey());
    if (short_of_memory.revents != 0) {
      ENTOMB_TRY(parts_.group.take_oom_alarms());
      oom_expected_until_ = now_ns() + second;
    }
    ENTOMB_TRY(check_limits());
    // After SIGTERM the command's children get the rest of the grace period. Otherwise they end with it.
    if (ended_ns_ != 0 && !terminating_) ENTOMB_TRY(kill_all());
    if (killed_) {
      ENTOMB_TRY(reap(0));
      break;
    }
  }
  ENTOMB_TRY(report_end());
  return report_.unprompted;
}

Try<> Warden::await(std::span<pollfd> events) const {
  const int64_t now = now_ns();
  const int64_t wake =
      std::min({next_cpu_check_, resume_at_, backstop_, now < oom_expected_until_ ? now + millisecond : never});
  const int64_t wait = std::max<int64_t>(wake - now, 0);
  const timespec timeout{wait / second, wait % second};
  return check(Step::resources, ::ppoll(events.data(), events.size(), wake == never ? nullptr : &timeout, nullptr));
}

Try<> Warden::note_start() {
  if (handover_.started_ns == 0 || handover_.failure.step != Step::none) return success();
  const wire::Plan& plan = handover_.plan;
  if (plan.cpu_ns > 0 && parts_.group.counts_cpu()) next_cpu_check_ = 0;
  backstop_ = handover_.started_ns + plan.wall_ns + plan.grace_ns + second / 2;
  const wire::Report report{.kind = wire::Report::Kind::started, .started_ns = handover_.started_ns};
  return check(Step::resources, send_message(parts_.control, &report, sizeof report));
}

Try<bool> Warden::reap(int flags) {
  for (;;) {
    int status = 0;
    const pid_t child = ::waitpid(-1, &status, flags | __WALL);
    if (child == 0) return true;
    if (child < 0) return errno == ECHILD ? Try<bool>(false) : Failure{Step::resources, errno};
    if (WIFSTOPPED(status)) {
      // It asked to be traced by its parent, which is init. Let it go, with the signal that stopped it. If that
      // fails, it stays stopped until the job ends.
      ::ptrace(PTRACE_DETACH, child, nullptr, static_cast<long>(WSTOPSIG(status)));
    } else if (child == command_ && ended_ns_ == 0) {
      report_.status = status;
      ended_ns_ = now_ns();
    }
  }
}

Try<> Warden::obey() {
  wire::Signal signal{};
  if (::recv(parts_.control, &signal, sizeof signal, 0) <= 0) return Failure{Step::resources, EPIPE};
  if (ended_ns_ == 0) report_.unprompted = false;
  if (signal == wire::Signal::kill) return kill_all();
  terminating_ = true;
  // Each such call walks every process of the host, so the one for stopped processes waits to see if it is needed.
  resume_at_ = now_ns() + std::min(handover_.plan.grace_ns / 4, second / 4);
  return signal_all(SIGTERM);
}

Try<int64_t> Warden::cpu_used() const {
  ENTOMB_LET(const int64_t total, parts_.group.cpu_ns());
  return std::max<int64_t>(total - handover_.cpu_ns, 0);
}

Try<> Warden::check_limits() {
  const int64_t now = now_ns();
  if (now >= next_cpu_check_) {
    ENTOMB_LET(const int64_t used, cpu_used());
    // The soonest that the rest could be spent is with every core busy.
    const int64_t left = handover_.plan.cpu_ns - used;
    const int64_t pause = std::max(left / handover_.plan.host_cores, millisecond);
    // Waking an idle core costs more than the check, so idle jobs round their times down, and wake in groups.
    const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(pause / 16)));
    next_cpu_check_ = (now + pause) / step * step;
    if (left < 0) return kill_all();
  }
  if (now >= resume_at_) {
    resume_at_ = never;
    ENTOMB_TRY(signal_all(SIGCONT));
  }
  if (now < oom_expected_until_) {
    ENTOMB_LET(const uint64_t kills, parts_.group.oom_kills());
    if (kills > 0) return kill_all();
  }
  return now >= backstop_ ? kill_all() : success();
}

// No fork escapes this: the kernel signals all under the lock that fork needs, and fork fails with a signal pending.
Try<> Warden::kill_all() { return std::exchange(killed_, true) ? success() : signal_all(SIGKILL); }

Try<> Warden::account_for_time(const rusage& children) {
  const wire::Plan& plan = handover_.plan;
  const bool counted = parts_.group.counts_cpu();
  report_.started_ns = handover_.started_ns;
  report_.wall_ns = ended_ns_ - handover_.started_ns;
  // The cgroup's total is exact, and also covers children that nobody waited for. The split comes from the rest.
  const int64_t user = std::max<int64_t>(to_ns(children.ru_utime) - handover_.user_ns, 0);
  const int64_t system = std::max<int64_t>(to_ns(children.ru_stime) - handover_.system_ns, 0);
  ENTOMB_LET(const int64_t total, counted ? cpu_used() : user + system);
  const double system_share = system == 0 ? 0 : static_cast<double>(system) / static_cast<double>(user + system);
  report_.system_ns = static_cast<int64_t>(static_cast<double>(total) * system_share);
  report_.user_ns = total - report_.system_ns;
  report_.over_cpu = plan.cpu_ns > 0 && counted && total > plan.cpu_ns;
  report_.over_wall = report_.wall_ns > plan.wall_ns;
  return success();
}

Try<> Warden::report_end() {
  JobGroup& group = parts_.group;
  report_.failure = handover_.failure;
  report_.missing_path = handover_.missing_path;
  ENTOMB_LET(const uint64_t oom_kills, group.oom_kills());
  if (oom_kills > 0) {
    ENTOMB_LET(report_.out_of_memory, group.reached_own_memory_limit());
    report_.starved = !report_.out_of_memory;
  }
  ENTOMB_LET(const uint64_t refused_forks, group.refused_forks());
  report_.pids_hit = refused_forks > 0;

  rusage children{};
  ENTOMB_TRY(check(Step::resources, ::getrusage(RUSAGE_CHILDREN, &children)));
  ENTOMB_LET(report_.peak_memory, group.peak_memory());
  if (report_.peak_memory == 0) report_.peak_memory = static_cast<uint64_t>(children.ru_maxrss) * 1024;
  if (handover_.started_ns != 0 && handover_.failure.step == Step::none) ENTOMB_TRY(account_for_time(children));

  if (struct statfs space{}; ::fstatfs(workspace_, &space) == 0) {
    report_.workspace_full = space.f_bfree == 0;
    report_.files_full = space.f_ffree == 0;
  }
  const auto send = [&](std::span<const int> fds) {
    return check(Step::resources, send_message(parts_.control, &report_, sizeof report_, fds));
  };
  if (!handover_.plan.keep_files) return send({});
  // Both are mount points, which the job cannot have moved. It may have closed them to their owner.
  std::array fds{::open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC), -1, -1};
  for (size_t next = 1; const char* folder : {"/workspace", "/home/job"}) {
    ::chmod(folder, 0755);
    fds[next++] = ::open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  }
  // Without its fds the verdict still counts, and the supervisor says that the files are out of reach.
  return send(fds) ? success() : send({});
}

}  // namespace entomb::launcher
