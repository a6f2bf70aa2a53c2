#include "sandbox/supervisor/probes/trials.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "core/base/format.hpp"

namespace entomb::trials {
namespace {

// In the child: the first step that fails ends it.
class Steps {
 public:
  explicit Steps(Outcome& shared) : shared_(shared) {}

  template <class... Arguments>
  long operator()(std::string_view call, long number, Arguments... arguments) const {
    const long status = attempt(call, number, arguments...);
    if (status < 0) fail();
    return status;
  }

  // What this notes stands if a filter kills the child.
  template <class... Arguments>
  [[nodiscard]] long attempt(std::string_view call, long number, Arguments... arguments) const {
    shared_ = Obstacle{call, EPERM};
    return ::syscall(number, arguments...);
  }

  [[noreturn]] void fail() const {
    shared_->error = errno;
    ::_exit(0);
  }

  void put(const char* path, std::string_view text) const {
    (*this)(path, SYS_write, (*this)(path, SYS_openat, AT_FDCWD, path, O_WRONLY), text.data(), text.size());
  }

 private:
  Outcome& shared_;
};

template <class Work>
Outcome in_child(int namespaces, const Work& work) {
  void* const memory = ::mmap(nullptr, sizeof(Outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return Obstacle{"mmap", errno};
  Outcome& shared = *new (memory) Outcome(Obstacle{"clone", EPERM});
  const std::string uid_map = formatted("1000 {} 1", ::geteuid());
  const std::string gid_map = formatted("1000 {} 1", ::getegid());
  const auto child = static_cast<pid_t>(::syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0));
  if (child == 0) {
    const Steps step(shared);
    if (namespaces != 0) {
      step.put("/proc/self/setgroups", "deny");
      step.put("/proc/self/uid_map", uid_map);
      step.put("/proc/self/gid_map", gid_map);
    }
    work(step);
    shared.reset();
    ::_exit(0);
  }
  if (child < 0) shared = Obstacle{"clone", errno};
  if (child > 0) TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  const Outcome outcome = shared;
  ::munmap(memory, sizeof(Outcome));
  return outcome;
}

void change_root(const Steps& step) {
  step("setns", SYS_setns, step("openat", SYS_openat, AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY), CLONE_NEWNS);
  step("mount", SYS_mount, nullptr, "/", nullptr, long{MS_PRIVATE | MS_REC}, nullptr);
  const long detached = step("open_tree", SYS_open_tree, AT_FDCWD, "/usr", OPEN_TREE_CLONE | AT_RECURSIVE);
  const mount_attr read_only{.attr_set = MOUNT_ATTR_RDONLY};
  step("mount_setattr", SYS_mount_setattr, detached, "", AT_EMPTY_PATH | AT_RECURSIVE, &read_only, sizeof read_only);
  step("move_mount", SYS_move_mount, detached, "", AT_FDCWD, "/usr", MOVE_MOUNT_F_EMPTY_PATH);
  step("mount", SYS_mount, "tmpfs", "/dev", "tmpfs", long{MS_NOSUID | MS_NODEV}, nullptr);
  step("chdir", SYS_chdir, "/dev");
  step("pivot_root", SYS_pivot_root, ".", ".");
  step("umount2", SYS_umount2, ".", MNT_DETACH);
}

}  // namespace

Outcome make_namespace(int kind) {
  return in_child(CLONE_NEWUSER | kind, [kind](const Steps& step) {
    // Of these kinds a job's namespace lies inside the launcher's.
    if ((kind & (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWUTS)) != 0)
      step("unshare", SYS_unshare, long{kind});
    if (kind == CLONE_NEWNS) change_root(step);
    if (kind != CLONE_NEWUTS) return;
    step("sethostname", SYS_sethostname, "", 0);
    step("setdomainname", SYS_setdomainname, "", 0);
  });
}

Outcome mount_proc() {
  // The kernel insists on the access time flags of the /proc that is already there.
  struct statvfs present{};
  if (::statvfs("/proc", &present) < 0) return Obstacle{"/proc", errno};
  unsigned long flags = present.f_flag & (ST_NOATIME | ST_NODIRATIME);
  if ((present.f_flag & (ST_NOATIME | ST_RELATIME)) == 0) flags |= MS_STRICTATIME;
  return in_child(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID,
                  [flags](const Steps& step) { step("mount", SYS_mount, "proc", "/proc", "proc", flags, nullptr); });
}

Outcome load_filter() {
  return in_child(0, [](const Steps& step) {
    sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    const sock_fprog program{1, &allow};
    step("prctl", SYS_prctl, PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
    step("seccomp", SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
  });
}

Outcome reach(const std::vector<Call>& calls) {
  return in_child(0, [&calls](const Steps& step) {
    for (const auto& [name, number] : calls) {
      if (step.attempt(name, number, -1L, 0L, 0L, 0L, 0L, 0L) < 0 && (errno == EPERM || errno == ENOSYS)) step.fail();
    }
  });
}

}  // namespace entomb::trials
