#pragma once

// System calls by intent. One that is named neither here nor in compile_filters.cpp gets ENOSYS.
namespace entomb::calls {

constexpr const char* reading_and_writing =
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range dup dup2 dup3 "
    "fcntl flock ioctl pipe pipe2 tee vmsplice copy_file_range fsync fdatasync sync_file_range fadvise64 readahead "
    "fallocate ftruncate io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents";

constexpr const char* files =
    "open openat openat2 creat stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents "
    "getdents64 getcwd chdir fchdir mkdir mkdirat rmdir rename renameat renameat2 link linkat unlink unlinkat symlink "
    "symlinkat readlink readlinkat chmod fchmod fchmodat umask truncate utime utimes "
    "futimesat utimensat mknod mknodat getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr "
    "fsetxattr removexattr lremovexattr fremovexattr inotify_init inotify_init1 inotify_add_watch inotify_rm_watch";

constexpr const char* memory =
    "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall memfd_create "
    "membarrier pkey_alloc pkey_free pkey_mprotect get_mempolicy set_mempolicy mbind";

constexpr const char* processes =
    "clone fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp setpgid "
    "getsid setsid set_tid_address set_robust_list get_robust_list rseq arch_prctl prctl getrlimit setrlimit prlimit64 "
    "getrusage times pidfd_open";

constexpr const char* identity =
    "getuid geteuid getgid getegid getresuid getresgid getgroups setfsuid setfsgid setgroups capget capset uname "
    "sysinfo "
    "getrandom getcpu";

constexpr const char* scheduling =
    "sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam sched_getscheduler "
    "sched_setscheduler sched_getattr sched_setattr sched_get_priority_max sched_get_priority_min "
    "sched_rr_get_interval getpriority setpriority ioprio_get ioprio_set";

constexpr const char* signals =
    "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend "
    "rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd signalfd4 pause restart_syscall";

constexpr const char* waiting =
    "futex futex_waitv poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
    "epoll_pwait2 eventfd eventfd2";

constexpr const char* clocks =
    "time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer setitimer timer_create "
    "timer_settime timer_gettime timer_getoverrun timer_delete timerfd_create timerfd_settime timerfd_gettime "
    "adjtimex clock_adjtime";

constexpr const char* sockets =
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt sendto sendmsg sendmmsg "
    "recvfrom recvmsg recvmmsg";

constexpr const char* ipc =
    "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink "
    "mq_timedsend mq_timedreceive mq_notify mq_getsetattr";

constexpr const char* debugging = "ptrace personality process_vm_readv process_vm_writev";

constexpr const char* confining_oneself = "seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self";

constexpr const char* open_to_jobs[] = {reading_and_writing,
                                        files,
                                        memory,
                                        processes,
                                        identity,
                                        scheduling,
                                        signals,
                                        waiting,
                                        clocks,
                                        sockets,
                                        ipc,
                                        debugging,
                                        confining_oneself};

// With `explain`, init looks at these before they go on.
constexpr const char* witnessed =
    "open openat openat2 creat stat lstat newfstatat statx access faccessat faccessat2 execve chdir mkdir mkdirat "
    "connect bind";

// Open to the launcher and init; closed again for the job.
constexpr const char* for_building_sandboxes =
    "unshare setns mount umount2 pivot_root open_tree move_mount mount_setattr sethostname";

// These fail with EPERM, as they would for any ordinary user.
constexpr const char* privileged =
    "setdomainname settimeofday clock_settime reboot swapon swapoff acct init_module finit_module "
    "delete_module kexec_load kexec_file_load syslog vhangup iopl ioperm quotactl open_by_handle_at fanotify_init";

// So does this one for `job`. Another user can be root, and then has the capability.
constexpr const char* for_root = "chroot";

// These succeed and do nothing. No file of a job has to survive a crash, and the host's disks are not the job's to
// flush.
constexpr const char* flushing_all = "sync syncfs";

// In a sandbox that only pretends to have users, these succeed and do nothing. So does making a device.
constexpr const char* pretended =
    "chown fchown lchown fchownat setuid setgid setreuid setregid setresuid setresgid setfsuid setfsgid setgroups "
    "capset";

// Calls that take user and group ids, as arguments from `first` on.
struct TakingIds {
  const char* names;
  unsigned first;
  unsigned count;
};
constexpr TakingIds taking_ids[] = {{"setuid setgid", 0, 1},
                                    {"setreuid setregid", 0, 2},
                                    {"setresuid setresgid", 0, 3},
                                    {"chown fchown lchown", 1, 2},
                                    {"fchownat", 2, 2}};

}  // namespace entomb::calls
