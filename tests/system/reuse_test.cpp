#include <set>

#include "tests/support/system_test.hpp"

namespace entomb::test {

// An earlier job leaves all it can, and the jobs after it, which take every sandbox that is in stock, find none of it.
// The control is that job itself: it looks with the same probe, and must find its own litter.
struct Reuse : SystemTest {
  // `mark` is a part of what the probe prints only where the litter is. Returns the littering job's result.
  Document expect_no_trace_of(const std::string& litter, const std::string& mark, const std::string& limits = "{}") {
    const std::string look =
        R"(cd /proc/net; grep -H . dev snmp snmp6 netstat ip6_flowlabel rt6_stats tcp udp /proc/sysvipc/*
                                grep -o @.* unix; ls -A /workspace /tmp /dev/shm ~)";
    std::string lines =
        request_line(look) + request_line(litter, R"("env": {"LOOK": )" + as_json(look) + R"(}, "limits": )" + limits);
    for (int i = 0; i < 8; ++i) lines += request_line(look);
    const auto results = batch(lines, {"-j", "1"});
    EXPECT_THAT(results, SizeIs(10));
    const std::string clean = results.at(0).out();
    EXPECT_THAT(clean, Not(::testing::ContainsRegex(mark)));
    EXPECT_THAT(results.at(1).out(), ::testing::ContainsRegex(mark)) << results[1];
    for (size_t i = 2; i < results.size(); ++i) {
      EXPECT_EQ(results[i].ending() + results[i].out(), "exited 0" + clean) << litter;
      EXPECT_EQ(results[i]["/limits_hit"], "[]");
      EXPECT_LT(results[i].number("/usage/peak_memory_bytes"), 32 << 20);
      EXPECT_LT(cpu_of(results[i]), 2'000'000'000);
    }
    return results[1];
  }
  static int64_t cpu_of(const Document& result) {
    return result.number("/usage/user_ns") + result.number("/usage/system_ns");
  }
  // The probe runs while the program's sockets are still open.
  static std::string littering(const std::string& program) {
    return sockets(program + "\nos.system(os.environ['LOOK'])");
  }
  static std::string sockets(const std::string& program) {
    return python("import os, struct\nfrom socket import *\n" + program);
  }
};
INSTANTIATE_TEST_SUITE_P(As, Reuse, ::testing::Values(ordinary_user), user_name);

TEST_P(Reuse, UntouchedNetworkServesOneJobAtATime) {
  // A namespace's cookie is never given out twice, unlike its inode number.
  const std::string cookie = sockets("print(socket(AF_UNIX).getsockopt(SOL_SOCKET, 71, 8).hex())");
  const auto distinct = [&](const std::string& script, const char* at_once) {
    std::string lines;
    for (int i = 0; i < 12; ++i) lines += request_line(script);
    std::set<std::string> cookies;
    for (const Document& result : batch(lines, {"-j", at_once})) cookies.insert(result.out());
    return cookies.size();
  };
  EXPECT_LT(distinct(cookie, "1"), 12U);
  EXPECT_EQ(distinct(cookie + "; echo >/dev/udp/127.0.0.1/9", "1"), 12U);
  EXPECT_EQ(distinct("sleep 2; " + cookie, "12"), 12U);
}

TEST_P(Reuse, NoTraceOfTheNetwork) {
  expect_no_trace_of(
      littering(
          "s = create_server(('127.0.0.1', 4321)); c = create_connection(('127.0.0.1', 4321)); s.accept()[0].close()"),
      ":10E1 ");
  expect_no_trace_of(littering("assert socket().connect_ex(('127.0.0.1', 9))"), "lo: +[1-9]");
  // No packet is sent: the namespace has no route there.
  expect_no_trace_of(littering("assert socket(AF_INET6, SOCK_DGRAM).connect_ex(('2001:db8::1', 9))"),
                     "Ip6OutNoRoutes[ \t]+[1-9]");
  // A flow label that lingers, with chosen bytes as its address.
  expect_no_trace_of(
      littering(
          "socket(AF_INET6, SOCK_DGRAM).setsockopt(IPPROTO_IPV6, 32, struct.pack('16sIBBHHHI', b'chosen bytes', 0, "
          "0, 255, 1, 0, 6, 0))"),
      "63686f73656e206279746573");
  // A named socket that holds itself in its own queue.
  expect_no_trace_of(littering("s = socket(AF_UNIX, SOCK_DGRAM); s.bind('\\0mark'); s.connect('\\0mark'); send_fds(s, "
                               "[b'x'], [s.fileno()])"),
                     "@mark");
}

TEST_P(Reuse, NoTraceOfFilesIpcMemoryOrCpuTime) {
  const Document litterer = expect_no_trace_of(
      "head -c 64M /dev/zero | tee mark /tmp/mark ~/mark >/dev/shm/mark; ipcmk -M 4096 -Q -S 1 >/dev/null; " +
          littering("import time\nwhile time.process_time() < 2.1: pass"),
      "msg:[ 0-9-]+ 644 .*sem:[ 0-9-]+ 644 .*shm:[ 0-9-]+ 644 .*(mark.*){4}");
  EXPECT_GT(litterer.number("/usage/peak_memory_bytes"), 32 << 20);
  EXPECT_GT(cpu_of(litterer), 2'000'000'000);
}

TEST_P(Reuse, NoTraceOfThePidsLimit) {
  const Document litterer =
      expect_no_trace_of("exec python3 -Ic 'import os\ntry: os.fork()\nexcept BlockingIOError: print(\"refused\")'",
                         "refused", R"({"pids": 1})");
  EXPECT_EQ(litterer["/limits_hit"], R"(["pids"])");
}

}  // namespace entomb::test
