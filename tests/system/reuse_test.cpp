#include <set>

#include "tests/support/system_test.hpp"

namespace entomb::test {

// An earlier job leaves all it can, and the jobs after it, which take every sandbox that is in stock, find none of it.
struct Reuse : SystemTest {
  void expect_no_trace_of(const std::string& litter, const std::string& limits = "{}") {
    const std::string look =
        request_line(R"(cd /proc/net; cat dev snmp snmp6 netstat ip6_flowlabel rt6_stats tcp udp /proc/sysvipc/*
                                             grep -c @ unix; ls -A /workspace /tmp /dev/shm ~)");
    std::string lines = look + request_line(litter, R"("limits": )" + limits);
    for (int i = 0; i < 8; ++i) lines += look;
    const auto results = batch(lines, {"-j", "1"});
    ASSERT_THAT(results, SizeIs(10));
    ASSERT_EQ(results[1].ending(), "exited 0") << results[1];
    for (size_t i = 2; i < results.size(); ++i) {
      EXPECT_EQ(results[i].out(), results[0].out()) << litter;
      EXPECT_EQ(results[i]["/limits_hit"], "[]");
      EXPECT_LT(results[i].number("/usage/peak_memory_bytes"), 32 << 20);
      EXPECT_LT(results[i].number("/usage/user_ns") + results[i].number("/usage/system_ns"), 2'000'000'000);
    }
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
  expect_no_trace_of(sockets(
      "s = create_server(('127.0.0.1', 4321)); c = create_connection(('127.0.0.1', 4321)); s.accept()[0].close()"));
  expect_no_trace_of(sockets("assert socket().connect_ex(('127.0.0.1', 9))"));
  // No packet is sent: the namespace has no route there.
  expect_no_trace_of(sockets("assert socket(AF_INET6, SOCK_DGRAM).connect_ex(('2001:db8::1', 9))"));
  // A flow label that lingers, with chosen bytes as its address.
  expect_no_trace_of(
      sockets("socket(AF_INET6, SOCK_DGRAM).setsockopt(IPPROTO_IPV6, 32, struct.pack('16sIBBHHHI', b'chosen bytes', 0, "
              "0, 255, 1, 0, 6, 0))"));
  // A named socket that holds itself in its own queue.
  expect_no_trace_of(sockets(
      "s = socket(AF_UNIX, SOCK_DGRAM); s.bind('\\0mark'); s.connect('\\0mark'); send_fds(s, [b'x'], [s.fileno()])"));
}

TEST_P(Reuse, NoTraceOfFilesIpcMemoryOrCpuTime) {
  expect_no_trace_of("head -c 64M /dev/zero | tee f /tmp/f ~/f >/dev/shm/f; ipcmk -M 4096 -Q -S 1; " +
                     python("import time\nwhile time.process_time() < 2.1: pass"));
}

TEST_P(Reuse, NoTraceOfThePidsLimit) {
  expect_no_trace_of("exec python3 -Ic 'import os\ntry: os.fork()\nexcept BlockingIOError: pass'", R"({"pids": 1})");
}

}  // namespace entomb::test
