#include <linux/capability.h>

#include <fstream>

#include "core/base/files.hpp"
#include "core/text/text.hpp"
#include "sandbox/supervisor/cgroups/cgroup_location.hpp"
#include "tests/hosts/staged.hpp"

namespace entomb::test {
namespace {

// What `entomb doctor --json` printed.
class Diagnosis {
 public:
  explicit Diagnosis(const std::string& text) : document_(text) {
    for (size_t i = 0; member(i, "name") != "(absent)"; ++i) names_.push_back(member(i, "name"));
  }
  explicit Diagnosis(const Finished& finished) : Diagnosis(finished.out) {
    EXPECT_EQ(finished.err, "");
    EXPECT_EQ(document_["/ok"], finished.status == 0 ? "true" : "false");
  }

  [[nodiscard]] bool ok() const { return document_["/ok"] == "true"; }
  [[nodiscard]] std::string of(const std::string& name, const std::string& field) const {
    return member(static_cast<size_t>(std::ranges::find(names_, name) - names_.begin()), field);
  }
  [[nodiscard]] std::string all(const std::string& status) const {
    Words names = names_;
    std::erase_if(names, [&](const std::string& name) { return of(name, "status") != status; });
    return join(names, " ");
  }

  // Exactly these are missing, and the first for this cause and with this fix.
  void expect_missing(const std::string& names, const std::string& cause, const std::string& fix) const {
    EXPECT_EQ(all("missing"), names) << document_;
    const std::string first = names.substr(0, names.find(' '));
    EXPECT_THAT(of(first, "cause"), HasSubstr(cause));
    EXPECT_THAT(of(first, "fix"), HasSubstr(fix));
  }

 private:
  [[nodiscard]] std::string member(size_t index, const std::string& field) const {
    return document_["/checks/" + std::to_string(index) + "/" + field];
  }

  Document document_;
  Words names_;
};

CgroupTables own_cgroup_tables() {
  return {read_file("/proc/self/cgroup").value(), read_file("/proc/self/mountinfo").value()};
}

void make_cgroups_read_only() {
  mount_privately("/sys/fs/cgroup", "/sys/fs/cgroup", nullptr, MS_BIND | MS_REC, nullptr);
  mount_attr change{.attr_set = MOUNT_ATTR_RDONLY};
  require(::mount_setattr(AT_FDCWD, "/sys/fs/cgroup", AT_RECURSIVE, &change, sizeof change) == 0, "mount_setattr");
}

// The host's own setting stays as it is. This also masks a part of /proc.
void pretend_kernel_setting(const std::string& name, const char* value) {
  mount_privately("tmpfs", "/proc/sys/kernel", "tmpfs", 0, "mode=755");
  std::ofstream("/proc/sys/kernel/" + name) << value << "\n";
}

// With it Entomb would ask for a scope, outside the test's cgroup.
void hide_systemd() { mount_privately("tmpfs", "/run", "tmpfs", 0, "mode=755"); }

}  // namespace

struct Doctor : SystemTest {
  Doctor() { gives_range_ = true; }

  Diagnosis doctor(const Launch& launch = {}) { return Diagnosis(start({"doctor", "--json"}, launch).finish()); }

  // From a shell, which takes the first fix that the doctor gives and asks again. The test runs the fix, as root.
  std::pair<Diagnosis, Diagnosis> before_and_after_fix(const std::string& prefix, bool undelegated) {
    const auto offer_program = [] {
      ::dup2(::open(ENTOMB_PROGRAM, O_PATH | O_CLOEXEC), 19);
      hide_systemd();
    };
    Process shell = start_program(
        {"/bin/bash", "-c", "/proc/self/fd/19 doctor --json; read -r; /proc/self/fd/19 doctor --json; exit $?"},
        {.prepare = offer_program, .undelegated = undelegated});
    const Diagnosis before(shell.read_line());
    // A container's PID 1 is such a process: it shares the group, and has nothing to do with Entomb.
    const Process bystander = start_program({"/bin/sleep", "999"}, {.cgroup = &cgroup()});
    EXPECT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
    for (const char* control : {"memory", "pids", "cpu", "cpus"}) {
      const std::string fix = before.of(control, "fix");
      if (const size_t at = fix.find(prefix); at != std::string::npos) {
        const Finished fixed = Process({"/bin/sh", "-c", fix.substr(at + prefix.size())}, [] {}).finish();
        EXPECT_EQ(fixed.status, 0) << fixed.err;
      }
    }
    return {before, Diagnosis(shell.finish())};
  }
};
INSTANTIATE_TEST_SUITE_P(As, Doctor, ::testing::Values(ordinary_user), user_name);

TEST_P(Doctor, FindsAllOnAGoodHostAndLeavesNothing) {
  const Diagnosis diagnosis = doctor();
  EXPECT_TRUE(diagnosis.ok());
  EXPECT_EQ(
      diagnosis.all("ok"),
      "kernel io_uring locked_memory file_descriptors system_calls user_namespace pid_namespace mount_namespace "
      "network_namespace ipc_namespace uts_namespace cgroup_namespace proc seccomp memory pids workspace files "
      "cpu cpus overlay proxy interception git open_sandbox terminal explain image users store pull warm default_job");
  EXPECT_TRUE(std::filesystem::is_empty(path("")));
  EXPECT_FALSE(std::filesystem::exists("/usr/share/entomb-doctor"));
}

TEST_P(Doctor, PrintsText) {
  const Finished good = start({"doctor"}, {.user = root_user}).finish();
  EXPECT_EQ(good.status, 0);
  EXPECT_THAT(good.out, AllOf(StartsWith("kernel "), EndsWith("This host can run jobs.\n")));
  const Finished bad = start({"doctor"}, {.prepare = staged::mask_proc}).finish();
  EXPECT_EQ(bad.status, 1);
  EXPECT_THAT(bad.out, ::testing::ContainsRegex("\nproc +MISSING +mounts mask /proc/version\n +fix: +Kubernetes"));
}

TEST_P(Doctor, NeedsNoPythonNoGitAndNoCertificates) {
  const Diagnosis diagnosis = doctor({.prepare = [] {
    for (const char* program : {"/usr/bin/git", "/usr/bin/bash", "/usr/bin/cat", "/usr/bin/python3"}) {
      if (std::filesystem::canonical(program) != std::filesystem::canonical("/bin/sh"))
        mount_privately("/dev/null", program, nullptr, MS_BIND, nullptr);
    }
    mount_privately("tmpfs", "/etc/ssl", "tmpfs", 0, "mode=755");
  }});
  diagnosis.expect_missing("git warm", "bash", "install bash, and git");
  EXPECT_TRUE(diagnosis.ok());
}

TEST_P(Doctor, WithoutAShellBlamesNoControl) {
  const auto hide_programs = [] { mount_privately("tmpfs", "/usr/bin", "tmpfs", 0, "mode=755"); };
  doctor({.prepare = hide_programs}).expect_missing("default_job", "cannot find sh and ls", "under /usr");
}

TEST_P(Doctor, NoatimeMountsAndALinkedTimeZoneAreNoFault) {
  const auto stage = [] {
    mount_privately("tmpfs", "/usr/share", "tmpfs", MS_NOATIME, "mode=755");
    std::ofstream("/usr/share/zone") << "the zone";
    mount_privately("tmpfs", "/etc", "tmpfs", MS_NOATIME, "mode=755");
    std::filesystem::create_symlink("../usr/share/zone", "/etc/localtime");
  };
  const Diagnosis diagnosis = doctor({.prepare = stage});
  EXPECT_EQ(diagnosis.all("missing") + diagnosis.all("untested"), "users");  // /etc/subuid is gone too.
  EXPECT_EQ(job("cat /etc/localtime", {}, {.prepare = stage}).out(), "the zone");
}

TEST_P(Doctor, WorksWhereShIsBash) {
  const auto shell = std::filesystem::canonical("/bin/sh");
  EXPECT_TRUE(
      doctor({.prepare = [&] { mount_privately("/bin/bash", shell.c_str(), nullptr, MS_BIND, nullptr); }}).ok());
}

TEST_P(Doctor, ReadOnlyCgroups) {
  const Diagnosis diagnosis = doctor({.prepare = make_cgroups_read_only});
  diagnosis.expect_missing("memory pids cpu cpus", "Read-only file system", "writable-cgroups=true");
  EXPECT_EQ(diagnosis.all("untested"), "open_sandbox default_job");
  EXPECT_FALSE(diagnosis.ok());
}

TEST_P(Doctor, FixForAnUndelegatedCgroupWorks) {
  const auto [before, after] = before_and_after_fix("as root: ", true);
  before.expect_missing("memory pids cpu cpus", "Permission denied", "chown -R 43210");
  EXPECT_EQ(after.all("missing"), "");
  EXPECT_TRUE(after.ok());
}

// Only v2 minds the shell that shares Entomb's group.
TEST_P(Doctor, FixForAPopulatedCgroupWorks) {
  const auto [before, after] = before_and_after_fix("aside: ", false);
  EXPECT_EQ(before.ok(), own_cgroup_tables().uses_v1());
  if (!before.ok()) before.expect_missing("memory pids cpu cpus", "holds other processes", "move the others aside");
  EXPECT_TRUE(after.ok());
}

TEST_P(Doctor, FilteredIoUring) {
  for (const auto& [call, name] :
       {std::pair{SYS_io_uring_setup, "io_uring_setup"}, {SYS_io_uring_enter, "io_uring_enter"}}) {
    const Diagnosis diagnosis = doctor({.prepare = [call = call] { staged::deny(call); }});
    diagnosis.expect_missing("io_uring", "seccomp filter", std::string("allow ") + name);
    EXPECT_THAT(diagnosis.all("ok"), HasSubstr("cgroup_namespace proc seccomp"));
    EXPECT_EQ(diagnosis.of("memory", "needs"), R"(["io_uring"])");
  }
}

TEST_P(Doctor, DisabledIoUring) {
  doctor({.prepare = [] {
    pretend_kernel_setting("io_uring_disabled", "2");
    staged::deny(SYS_io_uring_setup);
  }}).expect_missing("io_uring proc", "kernel.io_uring_disabled is 2", "sysctl -w kernel.io_uring_disabled=0");
}

TEST_P(Doctor, UbuntusRestriction) {
  const Diagnosis diagnosis = doctor({.prepare = [] {
    pretend_kernel_setting("apparmor_restrict_unprivileged_userns", "1");
    staged::deny(SYS_unshare);
  }});
  diagnosis.expect_missing("user_namespace proc", "apparmor_restrict_unprivileged_userns is 1",
                           "\"" + std::filesystem::canonical(ENTOMB_PROGRAM).string() + "\" flags=(unconfined)");
  EXPECT_EQ(diagnosis.of("network_namespace", "needs"), R"(["user_namespace"])");
}

TEST_P(Doctor, BlamesOnlyThePartThatNeedsADeniedCall) {
  for (const auto& [call, name, check] : {std::tuple{SYS_sethostname, "sethostname", "uts_namespace"},
                                          {SYS_pivot_root, "pivot_root", "mount_namespace"},
                                          {SYS_pidfd_open, "pidfd_open", "system_calls"},
                                          {SYS_seccomp, "seccomp", "seccomp"}}) {
    doctor({.prepare = [call = call] { staged::deny(call); }}).expect_missing(check, name, "seccomp.json");
  }
}

TEST_P(Doctor, FindsThatNothingCanBeStoredAndRemovesItsTrial) {
  std::filesystem::create_directory(path("shm"));
  std::filesystem::permissions(path("shm"), std::filesystem::perms::all);
  const Diagnosis diagnosis = doctor({.prepare = [] {
    mount_privately("shm", "/dev/shm", nullptr, MS_BIND, nullptr);
    for (const int call : {SYS_syncfs, SYS_fsync}) staged::deny(call, SECCOMP_RET_ERRNO | ENOSYS);
  }});
  diagnosis.expect_missing("store", "cannot write it to the disk", "seccomp.json");
  EXPECT_EQ(diagnosis.all("untested"), "pull");
  EXPECT_TRUE(std::filesystem::is_empty(path("shm")));
}

// As systemd's SystemCallFilter= does.
TEST_P(Doctor, SurvivesAFilterThatKills) {
  doctor({.prepare = [] {
    staged::limit(RLIMIT_CORE, 0);
    staged::deny(SYS_io_uring_setup, SECCOMP_RET_KILL_PROCESS);
    staged::deny(SYS_pivot_root, SECCOMP_RET_KILL_PROCESS);
  }}).expect_missing("io_uring mount_namespace", "io_uring_setup", "SystemCallFilter=");
}

TEST_P(Doctor, AContainersFaultsAllShowAtOnce) {
  doctor({.prepare = [] {
    staged::mask_proc();
    make_cgroups_read_only();
    staged::deny(SYS_io_uring_setup);
    staged::deny(SYS_unshare);
  }}).expect_missing("io_uring user_namespace proc memory pids cpu cpus", "io_uring_setup", "seccomp.json");
}

TEST_P(Doctor, LittleLockedMemory) {
  // The kernel counts it for each user, and some releases do not count rings at all.
  const Launch none{.prepare = [] { staged::limit(RLIMIT_MEMLOCK, 0); }, .user = ordinary_user + 2};
  const Diagnosis diagnosis = doctor(none);
  EXPECT_EQ(diagnosis.ok(), start({"run", "true"}, none).finish().status == 0);
  if (!diagnosis.ok()) diagnosis.expect_missing("locked_memory", "ulimit -l is 0", "LimitMEMLOCK=");
}

TEST_P(Doctor, FewFileDescriptors) {
  doctor({.prepare = [] {
    staged::limit(RLIMIT_NOFILE, 32);
  }}).expect_missing("file_descriptors", "is 32", "ulimit -Hn");
}

TEST_P(Doctor, RootWithoutCapabilities) {
  const auto drop = [] { require(::prctl(PR_CAPBSET_DROP, CAP_SETUID) == 0, "prctl"); };
  doctor({.prepare = drop, .user = root_user}).expect_missing("user_namespace", "CAP_SETUID", "ordinary user");
}

TEST_P(Doctor, NamesTheQuotaThatIsTooLow) {
  for (const auto& [kind, quota, check] :
       {std::tuple{"mnt", "5", "mount_namespace"}, {"user", "0", "user_namespace"}}) {
    const std::string name = std::string("max_") + kind + "_namespaces";
    Diagnosis(outside("exec unshare -Ur sh -c 'echo " + std::string(quota) + " >/proc/sys/user/" + name +
                      "; exec $ENTOMB doctor --json'"))
        .expect_missing(check, name + " is " + quota, "sysctl -w user." + name + "=");
  }
}

}  // namespace entomb::test
