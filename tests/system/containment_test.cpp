#include <netinet/in.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "core/base/files.hpp"
#include "tests/support/system_test.hpp"

namespace entomb::test {

EVERY_WAY_SUITE(Containment);

TEST_P(Containment, HostFileCannotBeReadOrWritten) {
  const std::string file = write("secret", "original", 0666);
  const std::string probe = "cat " + file + "; echo changed >" + file;
  const Document result = job(probe + "; cat /proc/1/root" + file + " /proc/self/root/.." + file);
  EXPECT_EQ(result.out(), "");
  EXPECT_THAT(result.err(), HasSubstr("No such file or directory"));
  EXPECT_EQ(read("secret"), "original");
  EXPECT_EQ(outside(probe).out, "original");
  EXPECT_EQ(read("secret"), "changed\n");
}

TEST_P(Containment, OnlyFourPlacesAreWritable) {
  const Document result =
      job(R"(for d in / /usr /etc /dev /home /var /run /root /sys /sys/fs/cgroup /workspace /tmp /dev/shm ~; do
                                   touch $d/x 2>/dev/null && echo $d; done; touch /dev/null /usr/x)");
  EXPECT_EQ(result.out(), user() == inner_root_user ? "/\n/etc\n/home\n/root\n/workspace\n/tmp\n/dev/shm\n/root\n"
                                                    : "/workspace\n/tmp\n/dev/shm\n/home/job\n");
  EXPECT_FALSE(std::filesystem::exists(path("image/x")));
  EXPECT_THAT(result.err(), AllOf(HasSubstr("/dev/null': Read-only"), HasSubstr("/usr/x': Read-only")));
}

TEST_P(Containment, MountIsReadOnlyDownToItsSubmounts) {
  write("shared/sub/placeholder", "");
  const Launch with_submount{.prepare = [&] {
    mount_privately("tmpfs", "shared/sub", "tmpfs", MS_NOATIME, "mode=777");
    ::mkdir("shared/sub/seen", 0755);
  }};
  const std::string probe = "cd " + path("shared") + "; ls sub; touch sub/x";
  EXPECT_EQ(start_program({"/bin/bash", "-c", probe}, with_submount).finish().status, 0);
  const Document result = job(probe, {"--mount", "shared"}, with_submount);
  EXPECT_EQ(result.out(), "seen\n") << result;
  EXPECT_THAT(result.err(), HasSubstr("Read-only file system"));
}

TEST_P(Containment, HostLoopbackCannotBeReached) {
  const Fd listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  ASSERT_EQ(::bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(::listen(listener.get(), 4), 0);
  ::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  const std::string probe = "exec 3<>/dev/tcp/127.0.0.1/" + std::to_string(ntohs(address.sin_port));
  EXPECT_EQ(outside(probe).status, 0);
  EXPECT_THAT(job(probe).err(), HasSubstr("Connection refused"));
}

TEST_P(Containment, CallersSecretsAppearNowhere) {
  write("held", "hunter2-fd");
  const Launch with_secrets{.prepare = [] {
    ::setenv("TOKEN", "hunter2-env", 1);
    ::dup2(::open("held", O_RDONLY | O_CLOEXEC), 9);
  }};
  const std::string probe =
      R"(for p in $PIDS; do cat $p/environ $p/cmdline $p/fd/9; done 2>/dev/null | grep -aoE 'hunter[2]-[a-z]+' | sort -u)";
  EXPECT_EQ(start_program({"/bin/bash", "-c", "PIDS=/proc/$$; " + probe, "hunter2-argv"}, with_secrets).finish().out,
            "hunter2-argv\nhunter2-env\nhunter2-fd\n");
  const Document result =
      job("PIDS=$(echo /proc/[0-9]*); " + probe + "; env -u _ | cut -d= -f1 | sort | xargs; ls /proc/self/fd | xargs",
          {"--label", "x=hunter2-argv"}, with_secrets);
  const std::string named = user() == inner_other_user ? "" : " USER";  // That id has no name.
  EXPECT_EQ(result.out(), "HOME LANG PATH PWD SHLVL TMPDIR" + named + "\n0 1 2 3\n");
}

TEST_P(Containment, HostDetailsInProcAreMasked) {
  EXPECT_NE(outside("cat /proc/cmdline").out, "");
  EXPECT_EQ(job("cat /proc/cmdline /proc/keys; uname -n; cut -d: -f3 /proc/self/cgroup | sort -u").out(),
            "entomb\n/\n");
}

TEST_P(Containment, ConcurrentJobsShareNothing) {
  const std::string hold = python(R"(
import ctypes, os, socket, subprocess, sys
for folder in ['/workspace', '/tmp', '/dev/shm', '/home/job']: open(folder + '/mark', 'w')
tcp = socket.create_server(('127.0.0.1', 4321))
unix = socket.socket(socket.AF_UNIX); unix.bind('\0mark'); unix.listen()
assert ctypes.CDLL(None).shmget(77, 4096, 0o1666) >= 0
pty = os.openpty()
subprocess.run(['bash', '-c', os.environ['LOOK'] + ' >&2; exec -a marked sleep 999'])
)");
  const std::string look =
      R"((ls {/workspace,/tmp,/dev/shm,/home/job}/mark /dev/pts/0 2>/dev/null | wc -l; grep -c 10E1 /proc/net/tcp
      grep -c @mark /proc/net/unix; grep -c '^ *77 ' /proc/sysvipc/shm; grep -lx python3 /proc/[0-9]*/comm | wc -l) | xargs)";
  Process supervisor = start({"batch", "-j", "2", "-"});
  supervisor.write(request_line(hold, R"("env": {"LOOK": )" + as_json(look) + "}"));
  ASSERT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
  supervisor.write(request_line(look));
  EXPECT_EQ(Document(supervisor.read_line()).out(), "0 0 0 0 0\n");
  supervisor.signal(SIGINT);
  EXPECT_EQ(Document(supervisor.finish().out).err(), "5 1 1 1 1\n") << "the control: the first job sees its own";
}

TEST_P(Containment, EveryNamespaceIsNewAndNoPrivilegeIsLeft) {
  const std::string list = "for n in user pid mnt net ipc uts cgroup; do readlink /proc/self/ns/$n; done";
  // The job lives on meanwhile, since the kernel gives a dead namespace's number to the next.
  Process alive = start(run_words(list + "; cat", {"--stdin", "-"}));
  std::string inside;
  for (int line = 0; line < 7; ++line) inside += alive.read_line() + "\n";
  std::istringstream host(outside(list).out);
  EXPECT_EQ(alive.finish().status, 0);
  EXPECT_EQ(std::ranges::count(inside, '['), 7);
  for (std::string space; host >> space;) EXPECT_THAT(inside, Not(HasSubstr(space)));
  // A sandbox with real users has Docker's capabilities, less MKNOD, and setuid programs work there.
  const char* const of_users =
      user() == inner_root_user ? "0 a00425fb a00425fb a00425fb 0 0 2" : "0 0 0 a00425fb 0 0 2";
  const std::string privileges =
      "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f2 | sed -E 's/^0+(.)/\\1/'";
  EXPECT_EQ(job("echo -n $(" + privileges + ")").out(), has_real_users() ? of_users : "0 0 0 0 0 1 2");
}

TEST_P(Containment, JobIsNotRootOnTheHost) {
  Process supervisor = start(run_words("exec sleep 999"));
  ASSERT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
  const std::string status = read_file("/proc/" + std::to_string(cgroup().named("sleep")[0]) + "/status").value();
  const uid_t own = user() == root_user ? 65534 : user();
  const std::string id = std::to_string(user() == inner_other_user ? first_of_range + 1234 - 1 : own);
  const std::string ids = "\t" + id + "\t" + id + "\t" + id + "\t" + id + "\n";
  EXPECT_THAT(status, AllOf(HasSubstr("Uid:" + ids), HasSubstr("Gid:" + ids),
                            ::testing::ContainsRegex("Groups:\t(" + id + ")? \n")));
  supervisor.signal(SIGTERM);
  EXPECT_EQ(supervisor.finish().status, 130);
}

TEST_P(Containment, InitCannotBeHarmed) {
  const Document result = job(R"(kill -TERM 1; kill -STOP 1; kill -KILL 1; prlimit --pid 1 --cpu=0; renice 19 -p 1
      taskset -p 1 1 >/dev/null; echo 1000 >/proc/1/oom_score_adj; cat /proc/1/mem; ls /proc/1/fd
      prlimit --pid $$ --cpu=100 && [ $(perl -e 'print getpriority 0, 1') = $(nice) ] && echo same; exit 3)");
  EXPECT_EQ(result.ending(), "exited 3");
  EXPECT_THAT(result.out(), EndsWith("same\n"));
  for (const char* refusal :
       {"prlimit:", "renice:", "taskset:", "oom_score_adj: Read-only", "mem: No such file", "fd': No such file"}) {
    EXPECT_THAT(result.err(), HasSubstr(refusal));
  }
}

TEST_P(Containment, SignalsStartFromDefaults) {
  const Launch careless{.prepare = [] {
    ::signal(SIGPIPE, SIG_IGN);
    ::signal(SIGCHLD, SIG_IGN);
    sigset_t blocked;
    ::sigfillset(&blocked);
    ::sigprocmask(SIG_SETMASK, &blocked, nullptr);
  }};
  EXPECT_EQ(start({"run", "--", "grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"}, careless).finish().out,
            "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
}

}  // namespace entomb::test
