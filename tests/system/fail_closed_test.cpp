// Refuses, in turn, each system call that the keeper, the launcher, init or the runner makes. The job must then either
// not run, or run exactly as contained as ever.

#include <poll.h>
#include <seccomp.h>
#include <sys/ioctl.h>

#include <atomic>
#include <csignal>
#include <regex>
#include <set>
#include <thread>

#include "core/base/files.hpp"
#include "core/text/text.hpp"
#include "tests/hosts/staged.hpp"

namespace entomb::test {
namespace {

std::string proc_file(pid_t pid, const std::string& name) {
  const auto text = read_file("/proc/" + std::to_string(pid) + "/" + name);
  return text ? text.value() : "";
}

// All that confines a process, as the host sees it, without what differs from run to run.
std::string portrait_of(pid_t pid) {
  namespace fs = std::filesystem;
  const std::string folder = "/proc/" + std::to_string(pid);
  std::string text = proc_file(pid, "limits") + proc_file(pid, "oom_score_adj") + proc_file(pid, "uid_map");
  static const std::regex wanted("^(Umask|[UG]id|Groups|Sig(Blk|Ign)|Cap...|NoNewPrivs|Seccomp.*):.*");
  for (const std::string& line : split(proc_file(pid, "status"), '\n')) {
    if (std::regex_match(line, wanted)) text += line + "\n";
  }
  for (const auto& fd : fs::directory_iterator(folder + "/fd")) text += "fd " + fd.path().filename().string() + "\n";
  for (const std::string kind : {"user", "pid", "mnt", "net", "ipc", "uts", "cgroup"}) {
    if (fs::read_symlink(folder + "/ns/" + kind) != fs::read_symlink("/proc/self/ns/" + kind)) text += kind + "\n";
  }
  std::multiset<std::string> mounts;  // Init and the runner mount side by side, so the order varies.
  for (const std::string& line : split(proc_file(pid, "mountinfo"), '\n')) {
    const Words words = split(line, ' ');
    mounts.insert(words.at(4) + " " + words.at(5) + "\n");
  }
  for (const std::string& mount : mounts) text += mount;
  for (const std::string& line : split(proc_file(pid, "cgroup"), '\n')) {
    if (line.find("entomb.jobs.") != std::string::npos) text += line.substr(0, line.find('/')) + "\n";
  }
  return text;
}

// A seccomp profile around Entomb, whose every decision is made here. It lets the job's own calls pass, so that a job
// which does start can be seen.
class OuterProfile {
 public:
  explicit OuterProfile(int refused) : refused_(refused) {}

  // Runs `work` on a thread that is under the profile, as is every process that it starts.
  void apply_to(const std::function<void()>& work) {
    std::atomic<int> listener = -1;
    std::atomic<bool> deciding = false;
    std::thread confined([&] {
      sock_filter ask = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
      const sock_fprog program{1, &ask};
      listener =
          static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program));
      require(listener >= 0, "cannot load the outer profile");
      while (!deciding) continue;  // Without a system call, since nothing would answer it yet.
      work();
    });
    while (listener < 0) std::this_thread::yield();
    const Fd decisions(listener);
    int ends[2];
    require(::pipe2(ends, O_CLOEXEC) == 0, "pipe2");
    const Fd from_sorter(ends[0]);
    Fd to_decider(ends[1]);
    std::thread decider([&] {
      for (seccomp_notif call{}; ::read(from_sorter.get(), &call, sizeof call) > 0;) decide(decisions.get(), call);
    });
    deciding = true;
    sort_calls(decisions.get(), to_decider.get());
    to_decider.reset();
    decider.join();
    confined.join();
  }

  std::set<int> used;    // By the launcher's processes.
  std::string portrait;  // Of the job, at its first call. Empty if it never ran.

 private:
  // The confined thread may hold the allocator's lock during a call, so its calls pass here, where nothing allocates.
  // The listener hangs up when the last thread under the profile has gone.
  static void sort_calls(int listener, int to_decider) {
    for (pollfd event{listener, POLLIN, 0}; ::poll(&event, 1, -1) > 0 && (event.revents & POLLHUP) == 0;) {
      seccomp_notif call{};
      if (::ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) continue;
      if (::tgkill(::getpid(), static_cast<pid_t>(call.pid), 0) == 0) {
        seccomp_notif_resp answer{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
      } else {
        require(::write(to_decider, &call, sizeof call) == sizeof call, "cannot pass a call on");
      }
    }
  }

  void decide(int listener, const seccomp_notif& call) {
    const auto pid = static_cast<pid_t>(call.pid);
    std::error_code gone;
    const std::string program = std::filesystem::read_symlink("/proc/" + std::to_string(pid) + "/exe", gone);
    const bool is_launcher = program.starts_with("/memfd:entomb-launcher");
    if (is_launcher) used.insert(call.data.nr);
    if (program.ends_with("/bash") && portrait.empty()) portrait = portrait_of(pid);
    seccomp_notif_resp answer{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    if (is_launcher && call.data.nr == refused_) answer = {.id = call.id, .error = -EPERM};
    ::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }

  int refused_;
};

}  // namespace

SYSTEM_SUITE(FailClosed);

TEST_P(FailClosed, WhicheverCallIsRefusedTheJobIsRefusedOrContained) {
  write("shown/f", "");
  const Words flags{"--state", "state", "--mount", "shown", "--overlay", "shown:/overlay",    "--input",   "shown",
                    "--cores", "0",     "--cpu",   "30ms",  "--allow",   "example.invalid:1", "--collect", "**"};
  // Root's supplementary groups must not reach the job.
  TestCgroup group(user());
  const Launch launch{.cgroup = &group, .groups = std::vector<gid_t>(user() == root_user ? 1 : 0, 4321)};
  const auto run_under = [&](OuterProfile& profile) {
    std::string ending;
    profile.apply_to([&] { ending = job("while :; do :; done", flags, launch).ending(); });
    return ending;
  };
  OuterProfile usual(-1);
  ASSERT_EQ(run_under(usual), "cpu_limit");
  ASSERT_THAT(usual.portrait, AllOf(HasSubstr("fd 2\nuser\npid\nmnt\nnet\n"), HasSubstr("Groups:\t \n")));
  ASSERT_GT(usual.used.size(), 50U);

  // A process that cannot exit spins for ever, whoever wrote it.
  usual.used.erase(SYS_exit);
  for (const int call : usual.used) {
    char* const name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, call);
    SCOPED_TRACE(name);
    std::free(name);
    OuterProfile profile(call);
    const std::string ending = run_under(profile);
    if (profile.portrait.empty()) {
      EXPECT_THAT(ending, ::testing::AnyOf(StartsWith("refused"), StartsWith("start_failed")));
    } else {
      EXPECT_EQ(profile.portrait, usual.portrait);
      EXPECT_EQ(ending, "cpu_limit");
    }
    EXPECT_THAT(group.processes(), IsEmpty());
  }
  // The next start removes any cgroup that a keeper was not allowed to.
  EXPECT_EQ(run_under(usual), "cpu_limit");
  EXPECT_THAT(group.job_groups(), IsEmpty());
}

TEST_P(FailClosed, WithoutCloseRangeNoJobRunsAndTheDoctorSaysWhy) {
  const Launch launch{.prepare = [] { staged::deny(SYS_close_range); }};
  const Document result = job("ls /proc/self/fd", {"--state", "state"}, launch);
  EXPECT_EQ(result.ending(), "refused control_unavailable");
  EXPECT_THAT(result.message(), HasSubstr("close_range"));
  const Finished doctor = start({"doctor"}, launch).finish();
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.out, HasSubstr("allow close_range"));
}

}  // namespace entomb::test
