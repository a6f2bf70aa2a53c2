// A job sees what an ordinary user sees on a host, but nothing that is private to the host.
#include <sys/mount.h>

#include "tests/support/system_test.hpp"

namespace entomb::test {

SYSTEM_SUITE(OrdinarySystem);
ORDINARY_USER_SUITE(LocalNames);  // Apart, since it starts too many programs to run under emulation.

TEST_P(OrdinarySystem, SysHasTheProcessorsAndNoDevice) {
  const std::string probe = "cat /sys/devices/system/cpu/{possible,online}; lscpu -p | grep -v '^#'";
  EXPECT_EQ(job(probe).out(), outside(probe).out);
  EXPECT_EQ(job("cd /sys; echo * devices/* fs/*").out(), "devices fs devices/system fs/cgroup\n");
}

TEST_P(OrdinarySystem, SysHasTheJobsOwnCgroupAndNoOther) {
  const std::string probe = request_line(R"(cd /sys/fs/cgroup; [ ! -d memory ] || cd memory
      cat memory.max memory.limit_in_bytes 2>/dev/null; find . -mindepth 1 -type d
      for file in memory.max memory.limit_in_bytes cgroup.procs; do echo 0 >$file && echo wrote; done; mkdir x && echo made
      awk '/ - cgroup/ { print $5 }' /proc/self/mountinfo | xargs ls 2>/dev/null | grep -c cpuacct.usage)");
  for (const Document& result : batch(probe + probe + probe, {"--memory", "64MiB", "-j", "2"}))
    EXPECT_EQ(result.out(), "67108864\n0\n") << result;
}

TEST_P(OrdinarySystem, MountsStillGoWhereItsFoldersAre) {
  write("data/f", "seen\n");
  for (const std::string to :
       {"/sys", "/sys/fs/cgroup", "/run", "/var/run/x", "/var/lock", "/var/lock/x", "/root/.x", "/etc/maven/x"})
    EXPECT_EQ(job("touch /tmp/t && cat " + to + "/f", {"--mount", "data:" + to}).out(), "seen\n") << to;
  outside("ln -s /sys/fs/.closed data/link");
  EXPECT_THAT(job("true", {"--mount", "data:/opt/a", "--mount", "data:/opt/a/link"}).ending(), StartsWith("refused"));
}

TEST_P(OrdinarySystem, FoldersModesAndUsersAreTheUsualOnes) {
  EXPECT_EQ(
      job("ls -d /run /var/{run,lib,log,cache} /opt /root >/dev/null && touch /var/lock/x && stat -Lc %a /tmp /var/tmp "
          "/dev/shm /run/lock; getent passwd 0 | cut -d: -f1; getent group 0 tty | cut -d: -f1")
          .out(),
      "1777\n1777\n1777\n1777\nroot\nroot\ntty\n");
  EXPECT_THAT(job("cat /etc/shadow").err(), HasSubstr("Permission denied"));
}

// getent asks with AI_ADDRCONFIG, as most programs do.
TEST_P(LocalNames, ResolveInEachFamilyAndNoRouteLeadsOut) {
  const std::string probe = R"sh(
      for query in {ahostsv4,ahostsv6,ahosts}\ localhost 'ahostsv6 ::1' 'ahosts ::1' "ahostsv4 $(hostname)"; do
        getent $query | awk '/STREAM/ { print $1 }' | sort -u | xargs; done
      tail -n +2 /proc/net/route; awk '{ print $NF }' /proc/net/ipv6_route | sort -u)sh";
  outside("mkdir -p image/etc; cp -P /bin /lib /lib64 image; echo multi on >image/etc/host.conf");
  const Words on_image{"--image", "./image", "--mount", "/usr", "--mount", "/etc/alternatives"};
  for (const Words& flags : {Words{}, Words{"--explain"}, on_image}) {
    EXPECT_EQ(job(probe, flags).out(), "127.0.0.1\n::1\n127.0.0.1 ::1\n::1\n::1\n127.0.1.1\nlo\n");
  }
}

TEST_P(OrdinarySystem, CallsFailAsTheyDoForAnOrdinaryUser) {
  const std::string probe = "cd $(mktemp -d -p .); " + python(R"(
import errno, os, socket
open('f', 'w')
me, group = os.getuid(), os.getgid()
for call, *words in [(os.chown, 'f', *ids) for ids in [(0, -1), (-1, 0), (me, 7), (1001, group), (65534, -1), (me, group), (-1, -1)]] + [
    (os.lchown, 'f', 0, 0), (os.setuid, 0), (os.setgid, 1 << 20), (os.setuid, me), (os.seteuid, 0), (os.setreuid, -1, me),
    (os.setresgid, group, -1, 0), (os.setresuid, me, -1, me), (os.setgroups, []), (socket.socket, 63)]:
    try: print(call(*words))
    except OSError as error: print(errno.errorcode[error.errno])
)") +
                            "; sync -f . && mkdir -p d/etc && touch d/etc/{group,passwd} && /usr/sbin/groupadd "
                            "--prefix $PWD/d x && cut -c1 d/etc/group";
  ::chmod(path("").c_str(), 0777);
  const Finished host = start_program({"/bin/bash", "-c", probe}, {.user = ordinary_user}).finish();
  EXPECT_THAT(host.out, AllOf(StartsWith("EPERM\n"), EndsWith("EAFNOSUPPORT\nx\n"))) << host.err;
  EXPECT_EQ(job(probe).out(), host.out);
}

TEST_P(OrdinarySystem, EtcHasPublicSettingsAndNoSecret) {
  for (const char* file : {"maven/settings.xml", "pip.conf", "npmrc", "gitconfig", "machine-id", "environment",
                           "profile.d/proxy.sh", "chromium.d/apikeys", "php/8.2/cli/php.ini", "R/Renviron.site"})
    write(std::string("etc/") + file, "hunter2\n");
  write("etc/services", "hunter2\n", 0600);
  for (const char* file : {"maven/m2.conf", "php/8.2/cli/conf.d/10-json.ini", "fedora-release"})
    write(std::string("etc/") + file, "public\n");
  const Launch planted{.prepare = [] { mount_privately("etc", "/etc", nullptr, MS_BIND, nullptr); }};
  const std::string probe = "grep -Rls hunter[2] /etc | wc -l; grep -Rls ^public /etc | wc -l";
  EXPECT_EQ(start_program({"/bin/bash", "-c", probe}, planted).finish().out, "11\n3\n");
  EXPECT_EQ(job(probe + "; grep -cE '^[0-9a-f]{32}$' /etc/machine-id", {}, planted).out(), "0\n3\n1\n");
}

SYSTEM_SUITE(StdinFiles);

TEST_P(StdinFiles, AreRegularSeekableAndReadOnly) {
  const std::string probe = python(R"(
import mmap, os
print(os.read(0, os.fstat(0).st_size), os.lseek(0, 1, os.SEEK_SET), mmap.mmap(0, 0, prot=mmap.PROT_READ)[:])
)") + "; chmod +w /dev/stdin; echo x >>/dev/stdin || echo x >&0 || cat /dev/stdin";
  const std::string expected = "b'abc' 1 b'abc'\nabc";
  write("in", "abc");
  EXPECT_EQ(job(probe, {"--stdin", "in"}).out(), expected);
  EXPECT_EQ(batch(request_line(probe, R"("stdin": {"text": "abc"})")).at(0).out(), expected);
  const std::string maker = job("printf abc >f", {"--collect", "f"})["/id"];
  EXPECT_EQ(batch(request_line(probe, R"("stdin": {"artifact": "f", "job": ")" + maker + "\"}")).at(0).out(), expected);
  EXPECT_EQ(read("in"), "abc");

  write("lines", "one\ntwo\n");
  EXPECT_EQ(outside("exec <lines; read; exec $ENTOMB run -i -- sh -c 'stat -Lc %F /dev/stdin; cat'").out,
            "regular file\ntwo\n");
  EXPECT_EQ(outside("exec < <(echo); wait $!; exec $ENTOMB run -i -- stat -Lc %F /dev/stdin").out, "fifo\n");
  EXPECT_EQ(job("cat", {"--stdin", "/proc/version"}).out(), outside("cat /proc/version").out);
}

TEST_P(StdinFiles, CostTheJobNoMemoryAndGiveItNone) {
  outside("yes | head -c 64M >large");
  const Words flags{"--stdin", "large", "--memory", "16MiB"};
  const Document reader = job("wc -l", flags);
  EXPECT_EQ(reader.out(), "33554432\n");
  EXPECT_LT(reader.number("/usage/peak_memory_bytes"), 16 << 20);
  EXPECT_EQ(job("exec <&-; head -c 32M /dev/zero >f", flags).ending(), "memory_limit");

  const Document too_large = job("wc -c; stat -Lc %F /dev/stdin", {"--stdin", "large", "--total-memory", "64MiB"});
  EXPECT_EQ(too_large.out(), "67108864\nfifo\n");
  EXPECT_THAT(too_large["/warnings/0"], HasSubstr("larger than 16MiB"));
}

}  // namespace entomb::test
