#include <sys/syscall.h>

#include <iterator>
#include <span>

#include "core/base/format.hpp"
#include "tests/support/system_test.hpp"

namespace entomb::test {

EVERY_WAY_SUITE(Seccomp);

namespace {

struct Probe {
  long call;
  const char* arguments;
  const char* inside;
};

// Each is harmless on the host too: its arguments make the kernel itself fail it, with another error than the filter's.
constexpr Probe probes[] = {
    {SYS_unshare, "1", "EPERM"},
    {SYS_setns, "-1, 0", "EPERM"},
    {SYS_clone, "0x10000000 | 0x200, 0, 0, 0, 0", "EPERM"},  // CLONE_NEWUSER | CLONE_FS
    {SYS_clone3, "0, 0", "ENOSYS"},
    {SYS_mount, "0, 0, 0, 0, 0", "EPERM"},
    {SYS_umount2, "0, -1", "EPERM"},
    {SYS_open_tree, "-1, 0, -1", "EPERM"},
    {SYS_mount_setattr, "-1, 0, -1, 0, 0", "EPERM"},
    {SYS_io_uring_setup, "0, 0", "ENOSYS"},
    {SYS_keyctl, "9999", "ENOSYS"},
    {SYS_add_key, "0, 0, 0, 0, 0", "ENOSYS"},
    {SYS_perf_event_open, "0, 0, 0, 0, -1", "ENOSYS"},
    {SYS_pidfd_getfd, "-1, 0, 0", "ENOSYS"},
    {SYS_ioctl, "-1, 0x5412, 0", "EPERM"},  // TIOCSTI
    {SYS_ioctl, "-1, 0x5423, 0", "EPERM"},  // TIOCSETD
    {SYS_ioctl, "-1, 0x5412 | 1 << 32, 0", "EPERM"},
    {SYS_prlimit64, "1 | 1 << 32, 0, 1, 0", "EPERM"},
    {SYS_socket, "40, -1, 0", "EAFNOSUPPORT"},   // AF_VSOCK
    {SYS_socket, "38, -1, 0", "EAFNOSUPPORT"},   // AF_ALG
    {SYS_socket, "17, -1, 0", "EAFNOSUPPORT"},   // AF_PACKET
    {SYS_socket, "16, -1, 12", "EAFNOSUPPORT"},  // Netfilter's netlink
};

// Kernels can be built without these, and then no control can differ.
constexpr Probe optional_probes[] = {
    {SYS_bpf, "-1, 0, 0", "ENOSYS"},
    {SYS_userfaultfd, "-1", "ENOSYS"},
    {0x40000000 | SYS_getpid, "", "ENOSYS"},  // The x32 ABI
};

std::string program_for(std::span<const Probe> list) {
  std::string program = R"(
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
def attempt(*words): print('ok' if libc.syscall(*map(ctypes.c_long, words)) >= 0 else errno.errorcode[ctypes.get_errno()])
)";
  for (const Probe& probe : list) program += formatted("attempt({}, {})\n", probe.call, probe.arguments);
  return program;
}

}  // namespace

TEST_P(Seccomp, ClosedCallsFailInsideOnly) {
  std::istringstream inside(job(python(program_for(probes) + program_for(optional_probes))).out());
  std::istringstream host(outside(python(program_for(probes))).out);
  const auto next = [](std::istream& in) { return *std::istream_iterator<std::string>(in); };
  for (const Probe& probe : probes) {
    EXPECT_EQ(next(inside), probe.inside) << probe.call << "(" << probe.arguments << ")";
    EXPECT_THAT(next(host), AllOf(StartsWith("E"), Not(probe.inside))) << probe.call << "(" << probe.arguments << ")";
  }
  for (const Probe& probe : optional_probes) EXPECT_EQ(next(inside), probe.inside) << probe.call;
}

TEST_P(Seccomp, ExplainOpensNothing) {
  const std::string probe =
      python(program_for(probes) + program_for(optional_probes)) + "; taskset -c 0 true; chown 0 .; sync";
  for (const Words& flags : {Words{"--grace", "1s"}, {"--cores", "0"}}) {
    const Document usual = job(probe, flags);
    const Document explained = job(probe, {flags[0], flags[1], "--explain"});
    EXPECT_EQ(explained.out() + explained.err(), usual.out() + usual.err());
  }
  // A listener of its own would let a job answer for its closed calls.
  const Probe listener{SYS_seccomp, "1, 8, 0", ""};
  EXPECT_EQ(job(python(program_for({&listener, 1})), {"--explain"}).out(), "EBUSY\n");
}

TEST_P(Seccomp, JobCannotLockTheSupervisorsPipe) {
  const std::string probe = python(R"(
import errno, os, socket
idle, peer = socket.socketpair()
peer.send(b'ab')
for call in (lambda: os.splice(idle.fileno(), 1, 1), lambda: os.sendfile(1, idle.fileno(), None, 1)):
    try: call()
    except OSError as error: os.write(1, errno.errorcode[error.errno].encode())
os.sendfile(1, os.open('/usr/bin/true', os.O_RDONLY), 1, 3)
)");
  EXPECT_THAT(outside(probe).out, AllOf(StartsWith("a"), EndsWith("ELF")));
  EXPECT_EQ(job(probe).out(), "EINVALEINVALELF");
}

TEST_P(Seccomp, PinningCannotBeUndone) {
  EXPECT_EQ(job("taskset -c 0 nproc").out(), "1\n");
  const Document result = job("nproc; taskset -c 0 true; unshare -U true", {"--cores", "0"});
  EXPECT_EQ(result.out(), "1\n");
  EXPECT_THAT(result.err(), AllOf(HasSubstr("affinity: Operation not permitted"), HasSubstr("unshare failed")));
  EXPECT_EQ(job("true", {"--cores", "0,1000"}).ending(), "refused control_unavailable");
}

TEST_P(Seccomp, TracedByInitIsNotStuck) {
  EXPECT_EQ(job("exec " + python("import ctypes, os\nctypes.CDLL(None).ptrace(0, 0, 0, 0)\nos.kill(os.getpid(), 15)"))
                .ending(),
            "signaled SIGTERM");
}

}  // namespace entomb::test
