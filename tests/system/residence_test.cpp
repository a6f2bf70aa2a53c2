// What a job can find of earlier jobs that had the same init.

#include <seccomp.h>

#include <set>
#include <thread>

#include "tests/hosts/staged.hpp"
#include "tests/image/image_test.hpp"

namespace entomb::test {

struct Residence : WithImages<SystemTest> {
  static constexpr size_t job_count = 8;

  // Each job prints what `look` finds, and then runs `litter`. Returns the distinct things that they printed.
  std::set<std::string> findings(const std::string& look, const std::string& litter, const Launch& launch = {}) {
    const auto results =
        run_in_turn(request_line(name_init + "; " + look + "\n{ " + litter + "\n} >/dev/null"), launch);
    EXPECT_LT(count_inits(results), job_count) << "no init served twice";
    std::set<std::string> found;
    for (const Document& result : results) found.insert(result.out().substr(result.out().find('\n') + 1));
    return found;
  }

  // Every job must find `clean`, but not under `no_cleaning`.
  void expect_cleaned(const std::string& look, const std::string& litter, const std::string& clean,
                      const Launch& no_cleaning) {
    EXPECT_THAT(findings(look, litter), ElementsAre(clean));
    EXPECT_THAT(findings(look, litter, no_cleaning), ::testing::Contains(Not(clean))) << "the control found nothing";
  }

  // Turns one step of the cleaning off: its system call does nothing, and reports success.
  static Launch skipping(int call, const std::vector<scmp_arg_cmp>& conditions = {}) {
    return {.prepare = [=] {
      scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
      const auto count = static_cast<unsigned>(conditions.size());
      require(seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(0), call, count, conditions.data()) == 0, "seccomp rule");
      require(seccomp_load(filter) == 0, "seccomp");
    }};
  }

  std::vector<Document> run_in_turn(const std::string& line, const Launch& launch = {}, Words flags = {}) {
    std::string lines;
    for (size_t i = 0; i < job_count; ++i) lines += line;
    flags.insert(flags.end(), {"-j", "1"});
    auto results = batch(lines, flags, launch);
    for (const Document& result : results) EXPECT_EQ(result.ending(), "exited 0") << result;
    return results;
  }

  static size_t count_inits(const std::vector<Document>& results) {
    std::set<std::string> names;
    for (const Document& result : results) {
      EXPECT_THAT(result.out(), ::testing::ContainsRegex("^[0-9a-f]{16}\n")) << result;
      names.insert(result.out().substr(0, 16));
    }
    return names.size();
  }

  // Perl starts much faster than Python, which counts under emulation.
  static std::string perl(const std::string& program) { return "perl -e '" + program + "'"; }
  static std::string call(int number, const std::string& arguments) {
    return "syscall(" + std::to_string(number) + ", " + arguments + ")";
  }

  // An untouched network namespace stays with its init, and its cookie is never given out twice.
  const std::string name_init =
      perl(R"(socket S, 1, 1, 0; ($cookie, $size) = ("x" x 8, pack "i", 8); )" +
           call(SYS_getsockopt, "fileno S, 1, 71, $cookie, $size") + R"( and die; print unpack("H*", $cookie), "\n")");
};
INSTANTIATE_TEST_SUITE_P(As, Residence, ::testing::Values(ordinary_user), user_name);

TEST_P(Residence, NoTraceOfPids) {
  expect_cleaned("echo $$", "for i in {1..20}; do (:); done", "2\n", skipping(SYS_pwrite64));
}

TEST_P(Residence, NoTraceOfMountsOrIpc) {
  expect_cleaned("grep -c ' /workspace ' /proc/self/mountinfo; wc -l </proc/sysvipc/sem", "ipcmk -S 1", "1\n1\n",
                 skipping(SYS_unshare, {{0, SCMP_CMP_EQ, CLONE_NEWNS | CLONE_NEWIPC, 0}}));
}

TEST_P(Residence, ProcOfInitCountsNothing) {
  // These are its page faults and its CPU time, and those of the children that it has reaped.
  expect_cleaned("cut -d' ' -f10-17 /proc/1/stat; grep -c '^voluntary.*[1-9]' /proc/1/status", "true",
                 "0 0 0 0 0 0 0 0\n0\n", skipping(SYS_mount, {{3, SCMP_CMP_EQ, MS_BIND | MS_REC, 0}}));
}

// A file in /proc bears the time at which it was first looked up.
TEST_P(Residence, NoTraceOfLookupsInProc) {
  expect_cleaned("[ /proc/version -ot /dev/pts/ptmx ] && echo old || echo new", "sleep 0.05", "new\n",
                 skipping(SYS_mount, {{3, SCMP_CMP_EQ, MS_REMOUNT | MS_NOSUID | MS_NODEV | MS_NOEXEC, 0}}));
}

TEST_P(Residence, NoTraceOfTouchingTheLinksInProc) {
  const std::string look = "stat -c %y /proc/self /proc/thread-self";
  // Each job prints the times that it finds, and then those that it leaves.
  const std::string litter = "sleep 0.02; touch -h /proc/self /proc/thread-self; " + look + "; sleep 0.02";
  const auto count_passed_on = [&](const Launch& launch) {
    std::set<std::string> left;
    size_t count = 0;
    for (const Document& result : run_in_turn(request_line(look + "; " + litter), launch)) {
      const std::string out = result.out();
      const size_t line = out.size() / 4;
      count += left.count(out.substr(0, line)) + left.count(out.substr(line, line));
      left.insert({out.substr(2 * line, line), out.substr(3 * line)});
    }
    return count;
  };
  EXPECT_EQ(count_passed_on({}), 0U);
  EXPECT_GT(count_passed_on(skipping(SYS_utimensat)), 0U) << "the control found nothing";
}

TEST_P(Residence, CpuClockOfInitIsClosed) {
  const std::string read_clock = call(SYS_clock_gettime, "(~1 << 3) | 2, $time = \"x\" x 16");
  expect_cleaned(perl("print " + read_clock), "true", "-1", skipping(SYS_seccomp));
}

// The user's keyring belongs to the user namespace, so nothing but the filter keeps keys from lasting.
TEST_P(Residence, NoTraceOfKeys) {
  const std::string words = R"(($type, $name, $text) = ("user", "mark", "x"); )";
  const std::string search = call(SYS_keyctl, "10, -4, $type, $name, 0");
  const std::string add = call(SYS_add_key, "$type, $name, $text, 1, -4");
  expect_cleaned(perl(words + "print " + search + " > 0 ? 1 : 0"), perl(words + add), "0", skipping(SYS_seccomp));
}

// The kernel ends all of these with their processes, so there is nothing to turn off. The control is a job that looks
// after its own litter.
TEST_P(Residence, NoTraceOfProcessesZombiesTimersOrSignals) {
  const std::string look = R"(grep -l -e zombie -e perl /proc/[0-9]*/status | wc -l
      grep -c '^SigQ:.[1-9][0-9]' /proc/self/status)";
  const std::string timers = call(SYS_timer_create, "1, 0, $id = \"1234\"") + " for 1..20; ";
  const std::string litter = "mkfifo ready; setsid " +
                             perl(timers + R"($child = fork or exit; 1 until `cat /proc/$child/stat` =~ / Z /;
                                     kill CHLD, 1; open F, ">ready"; close F; sleep 99)") +
                             " & cat ready";
  EXPECT_THAT(findings(look, litter), ElementsAre("0\n0\n"));
  EXPECT_EQ(job(litter + "; " + look).out(), "2\n1\n");
  EXPECT_THAT(findings("grep -o '^SigQ:.[0-9]*' /proc/self/status | cut -f2", litter), ElementsAre("0\n"));
}

// Connecting a UDP socket sends nothing, but a kernel with CONFIG_IP_FIB_TRIE_STATS, such as Debian's, counts it.
TEST_P(Residence, NoTraceOfRouteLookups) {
  const auto results = run_in_turn(request_line("cat /proc/net/fib_triestat; : </dev/udp/127.0.0.1/9"));
  EXPECT_THAT(results.at(0).out(), StartsWith("Basic info"));
  for (const Document& result : results) EXPECT_EQ(result.out(), results[0].out());
}

TEST_P(Residence, CountersOfTheCgroupStartAtZero) {
  const std::string look =
      "cat /sys/fs/cgroup/memory.peak /sys/fs/cgroup/memory/memory.max_usage_in_bytes 2>&- | "
      "awk '{ peak = $1 } END { print (peak > 32 * 2^20) }'";  // A cgroup v2 that is kept shows no peak at all.
  const std::string litter = "dd if=/dev/zero of=/dev/null bs=40M count=1";
  EXPECT_THAT(findings(look, litter), ElementsAre("0\n"));
  EXPECT_EQ(job(litter + "; " + look).out(), "1\n");
}

TEST_P(Residence, JobCannotChangeWhatInitPassesOn) {
  const std::string look =
      "hostname; nice; ionice; chrt -p $$ | cut -d: -f2; nproc; ulimit -Sn; cat /proc/sys/net/core/somaxconn";
  const std::string litter = R"(hostname mark; renice 5 -p 1; ionice -c 3 -p 1; chrt -i -p 0 1; taskset -p 1 1
      prlimit --pid 1 --nofile=99; echo 7 >/proc/sys/net/core/somaxconn; true)";
  EXPECT_THAT(findings(look, litter), ElementsAre(job(look).out()));
}

// Until the kernel has freed them, they would count in the next job's quotas.
TEST_P(Residence, InitLeavesAfterAJobThatLeftSharedMemoryQueuesOrSockets) {
  // Only datagram sockets count, since the stream sockets that have started a job can still be open as it looks.
  const std::string look = "grep -c ' 0002 ' /proc/net/unix";
  const std::string tangle =
      "from socket import *; a, b = socketpair(type=SOCK_DGRAM); send_fds(a, [b'x'], [b.fileno(), a.fileno()])";
  EXPECT_EQ(job(python(tangle + "; import os; os.system('''" + look + "''')")).out(), "2\n");
  const std::string litters[] = {
      "ipcmk -M 4096", perl(call(SYS_mq_open, R"($name = "mark", 0102, 0600, 0)") + " >= 0 or die"), python(tangle)};
  for (const std::string& litter : litters) {
    const auto results = run_in_turn(request_line(name_init + "; " + look + "; " + litter));
    for (const Document& result : results) EXPECT_THAT(result.out(), HasSubstr("\n0\n"));
    // The kernel may have collected the sockets by the time that init looks.
    if (&litter != &litters[2]) {
      EXPECT_EQ(count_inits(results), job_count) << litter;
    }
  }
}

TEST_P(Residence, RootFindsNothingOfTheRootBeforeIt) {
  add_image("plain");
  write("data/file", "mounted\n");
  // Each init writes the image's /etc/hosts once, so that file's time names the init.
  const std::string look = R"(ls /mark /etc/mark /root/mark /tmp/mark; grep -h . /etc/passwd /opt/data/file
      stat -c %a /usr /proc/net/dev; find /sys/fs/.closed -name 'cpu*' | wc -l)";
  const std::string litter = R"(touch /mark /etc/mark /root/mark /tmp/mark; rm /etc/passwd; chmod 700 /usr
      chmod 400 /proc/net/dev; true)";
  const auto line = [](const std::string& script) {
    return formatted(R"({{"argv": ["sh", "-c", {}], "image": "plain", "user": "root"}})"
                     "\n",
                     as_json(script));
  };
  const Words flags{"--state", "state", "--mount", "data:/opt/data"};
  const std::string clean = "root:x:0:0::/root:/bin/sh\nmounted\n755\n444\n0\n";
  const std::string plain_job = line("stat -c %y /etc/hosts; " + look + "; " + litter);
  // After such a job init makes another network namespace, and root owns the files of that one.
  const std::string network_job = line("stat -c %y /etc/hosts; " + look + "; nc 127.0.0.1 9; " + litter);
  std::set<std::string> inits;
  for (const Document& result : run_in_turn(network_job + plain_job + plain_job, {}, flags)) {
    const size_t end_of_name = result.out().find('\n') + 1;
    inits.insert(result.out().substr(0, end_of_name));
    EXPECT_EQ(result.out().substr(end_of_name), clean) << result;
  }
  EXPECT_LT(inits.size(), job_count) << "too few inits served again";
  EXPECT_THAT(on("plain", litter + "; " + look, {"--user", "root"}).out(), HasSubstr("/tmp/mark\n700\n"));
}

TEST_P(Residence, NoInitPassesToAnotherPrincipal) {
  std::string lines;
  for (size_t i = 0; i < job_count; ++i) {
    lines += request_line(name_init, R"("principal": "a")") + request_line(name_init, R"("principal": "b")");
  }
  const auto results = batch(lines, {"-j", "1"});
  EXPECT_LT(count_inits(results), results.size()) << "no init served twice";
  std::map<std::string, std::string> owners;
  for (const Document& result : results) {
    EXPECT_EQ(owners.try_emplace(result.out(), result["/principal"]).first->second, result["/principal"]);
  }
}

TEST_P(Residence, SparesOfManyPrincipalsStayWithinTheFdsSetAside) {
  constexpr size_t principals = 8;
  constexpr size_t most_spares = 8;  // Under this limit on open files.
  Process supervisor = start({"batch", "-j", "24", "-"}, {.prepare = [] { staged::limit(RLIMIT_NOFILE, 290); }});
  std::string lines;
  for (size_t i = 0; i < 3 * principals; ++i)
    lines += request_line("true", R"("principal": "p)" + std::to_string(i % principals) + "\"");
  supervisor.write(lines);
  for (size_t i = 0; i < 3 * principals; ++i) EXPECT_EQ(Document(supervisor.read_line()).ending(), "exited 0");
  // Spares also go when they grow old, and an eventually() would wait for that.
  size_t inits = SIZE_MAX;
  for (int tries = 0; tries < 100 && inits > most_spares; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    inits = cgroup().named("entomb-init").size();
  }
  EXPECT_LE(inits, most_spares);
  EXPECT_EQ(supervisor.finish().status, 0);
}

TEST_P(Residence, CanBeTurnedOff) {
  EXPECT_EQ(count_inits(run_in_turn(request_line(name_init), {}, {"--no-reuse"})), job_count);
  EXPECT_THAT(entomb({"batch", "--no-reuse", "--socket", "sock", "-"}).err, HasSubstr("pass it to serve"));
}

TEST_P(Residence, EachJobHasItsOwnLimitsAndMounts) {
  write("data/file", "mounted\n");
  const std::string look = name_init + R"(; stat -f -c '%b %S' . | awk '{ print $1 * $2 / 2^20 }'
      cat /opt/data/file; ls /opt/layer; touch /opt/layer/mark)";
  const std::string mounts =
      R"("mounts": [{"from": "data", "to": "/opt/data"}], "overlays": [{"from": "data", "to": "/opt/layer"}])";
  std::string lines;
  for (size_t i = 1; i <= job_count; ++i)
    lines += request_line(look, mounts + R"(, "limits": {"workspace": ")" + std::to_string(i) + R"(MiB"})");
  const auto results = batch(lines, {"-j", "1"});
  EXPECT_LT(count_inits(results), job_count);
  for (size_t i = 1; i <= job_count; ++i)
    EXPECT_THAT(results.at(i - 1).out(), EndsWith("\n" + std::to_string(i) + "\nmounted\nfile\n")) << results[i - 1];
}

}  // namespace entomb::test
