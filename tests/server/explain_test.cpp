#include <boost/algorithm/string/replace.hpp>
#include <filesystem>
#include <fstream>

#include "core/base/format.hpp"
#include "tests/server/sandbox_test.hpp"

namespace entomb::test {

struct Explained : SandboxTest {
  // Outside /tmp, which a job has its own of.
  void SetUp() override {
    SandboxTest::SetUp();
    data = "/var/" + path("").substr(std::string_view("/tmp/").size());
    std::filesystem::create_directories(data + "open");
    for (const char* name : {"open/file", "private", "it's"}) std::ofstream(data + name) << "text\n";
  }
  void TearDown() override {
    std::filesystem::remove_all(data);
    SandboxTest::TearDown();
  }

  static std::string entry(const Document& result, int rank) {
    const std::string at = "/denied/" + std::to_string(rank);
    return result[at + "/kind"] + " " + result[at + "/what"] + ": " + result[at + "/fix"];
  }

  std::string data;
};
INSTANTIATE_TEST_SUITE_P(As, Explained, ::testing::Values(ordinary_user), user_name);

TEST_P(Explained, RealCauseComesFirstAndItsFixWorks) {
  const std::string file = data + "open/file";
  const std::string script =
      "cat " + file +
      "; for i in {1..200}; do [ -e /opt/$i ]; done; ls /etc/* /dev/kmsg &>/dev/null; [ -e /etc/gshadow ]";
  const Document result = job(script, {"--explain"});
  EXPECT_EQ(entry(result, 0), "path " + file + ": --mount " + file);
  EXPECT_THAT(result["/denied"], AllOf(Not(HasSubstr("/opt/")), HasSubstr("/etc/gshadow, but it may hold secrets")));
  EXPECT_EQ(job(script, {"--mount", file}).out(), "text\n");
  EXPECT_EQ(job(script)["/denied"], "(absent)");
  EXPECT_THAT(entomb(run_words(script, {"--explain"})).err, HasSubstr("entomb: denied path " + file + ": --mount"));
}

TEST_P(Explained, FixForARefusedBindWorks) {
  const auto serves = [](const std::string& address, int port) {
    return python(formatted("import socket; s = socket.create_server(('{}', {})); print('up')", address, port)) +
           formatted("; : </dev/tcp/127.0.0.1/{}", port);
  };
  const Document low = job(serves("0.0.0.0", 80), {"--explain"});
  EXPECT_THAT(entry(low, 0), StartsWith("network listening on 0.0.0.0:80: --user root"));
  EXPECT_THAT(low["/denied"], Not(HasSubstr("--allow")));
  const Document as_root = job(serves("0.0.0.0", 80), {"--explain", "--user", "root", "--waive", "users"});
  EXPECT_EQ(as_root.out(), "up\n");
  EXPECT_THAT(as_root["/denied"], Not(HasSubstr("listening")));
  EXPECT_THAT(entry(job(serves("10.1.2.3", 8080), {"--explain"}), 0), HasSubstr("listen on 127.0.0.1"));
}

TEST_P(Explained, FixForAReadOnlyRunWorks) {
  for (const std::string script : {"mkdir /run/app", "mkdir /var/run/app",
                                   R"(python3 -Bc 'from socket import *; socket(AF_UNIX).bind("/run/app")')"}) {
    EXPECT_THAT(job(script, {"--explain"})["/denied"], HasSubstr("--cache empty-run:/run:private"));
    EXPECT_EQ(job(script, {"--cache", "empty-run:/run:private"}).ending(), "exited 0");
  }
}

TEST_P(Explained, AddressThatTheJobLacksIsNamedWithANetworkToo) {
  const std::string script = R"(python3 -Bc 'from socket import *; socket().bind(("10.1.2.3", 80))')";
  EXPECT_THAT(job(script, {"--explain", "--allow", "none"})["/denied"], HasSubstr("has no such address"));
}

TEST_P(Explained, SaysWhichSpeedupsTheJobMissed) {
  const Words warm_with_no_output{"--warm-python", "json", "--discard", "stdout"};
  EXPECT_EQ(job("true", warm_with_no_output)["/missed_speedups"], "(absent)");
  EXPECT_EQ(job("true", {"--explain"})["/missed_speedups"], "[]");
  Words flags = warm_with_no_output;
  flags.emplace_back("--explain");
  EXPECT_EQ(job("true", flags)["/missed_speedups/0/name"], "warm_start");
  EXPECT_THAT(entomb(run_words("true", flags)).err,
              HasSubstr("missed the speed-up warm_start: its template's streams are pipes, so it cannot discard one"));
}

TEST_P(Explained, EachKindHasItsFlagOrItsReason) {
  const auto first = [&](const std::string& script, Words flags = {}) {
    flags.emplace_back("--explain");
    return entry(job(script, flags), 0);
  };
  EXPECT_THAT(first("unshare -U true"), StartsWith("call unshare: no flag"));
  EXPECT_EQ(first("taskset -c 0 true", {"--cores", "0"}), "call sched_setaffinity: leave out --cores");
  EXPECT_THAT(first("curl -sS https://example.org"), StartsWith("network example.org: --allow example.org:443"));
  EXPECT_THAT(first("exec 3<>/dev/tcp/203.0.113.7/5432"),
              StartsWith("network 203.0.113.7:5432: --allow 203.0.113.7:5432"));
  EXPECT_EQ(first("curl -s http://b.test", {"--allow", "a.test:80"}), "network b.test:80: --allow b.test:80");
  EXPECT_THAT(first("curl -sS --noproxy '*' http://b.test", {"--allow", "a.test:80"}), HasSubstr("--allow b.test:80"));
  EXPECT_THAT(first("touch " + data + "open/new", {"--mount", data}), HasSubstr("--overlay " + data + "open,"));
  EXPECT_EQ(first("ln -s " + data + "open/file link; cat link"),
            "path " + data + "open/file: --mount " + data + "open/file");
  EXPECT_EQ(first("cat \"" + data + "it's\""), "path " + data + "it's: --mount NAME")
      << "a job's text is no shell code";
  ::chmod((data + "private").c_str(), 0600);
  EXPECT_THAT(first("cat " + data + "private", {"--mount", data}), HasSubstr("make it readable"));

  const Launch with_tool{.prepare = [&] { ::setenv("PATH", (path("bin") + ":/usr/bin").c_str(), 1); }};
  write("bin/frobnicate", "#!/bin/sh\n", 0755);
  EXPECT_THAT(entry(job("frobnicate", {"--explain"}, with_tool), 0), EndsWith("--tool frobnicate"));
}

TEST_P(Explained, NeitherTheJobNorAClientLearnsWhatIsOutsideTheGrants) {
  serve({"--policy",
         write("policy.toml", "[principals.dev]\nuid = 43221\nargv = true\nmounts = ['" + data + "open']\n")});
  const auto look_for = [&](const std::string& name) {
    const Document result(client(run_words("cat " + data + name, {"--explain", "--json"}), 43221).out);
    return boost::replace_all_copy(result.err() + entry(result, 0), name, "NAME");
  };
  EXPECT_EQ(look_for("private"), look_for("missing"));
  EXPECT_EQ(look_for("open/../open/file"), look_for("missing/../open/file"));
  EXPECT_THAT(look_for("private"), EndsWith("outside what the policy grants"));
  EXPECT_THAT(look_for("open/file"), AllOf(HasSubstr("No such file"), EndsWith("--mount " + data + "NAME")));
}

TEST_P(Explained, EachCommandOfAnOpenSandboxHasItsOwn) {
  serve();
  open({"--explain"});
  EXPECT_THAT(entry(exec("sleep 999 & unshare -U true"), 0), StartsWith("call unshare"));
  EXPECT_EQ(on_box({"put", write("f", "")}).status, 0);
  const Document second = exec("cat f " + data + "private");
  EXPECT_THAT(second["/denied"], AllOf(HasSubstr("private"), Not(HasSubstr("unshare"))));
}

TEST_P(Explained, FloodOfAttemptsStillEndsAtItsLimit) {
  // A program that is its own loader, and says so in the last of 65,535 segments.
  const std::string make_loop = python(R"(
import os, struct
count = 65535
header = b'\x7fELF\2\1\1' + bytes(9) + struct.pack('<HHIQQQIHHHHHH', 2, 62, 1, 0, 64, 0, 0, 64, 56, count, 0, 0, 0)
loader = struct.pack('<IIQQQQQQ', 3, 0, 64 + 56 * count, 0, 0, 16, 16, 1)
open('loop', 'wb').write(header + bytes(56 * (count - 1)) + loader + b'/workspace/loop\0')
os.chmod('loop', 0o755)
)");
  const Document result = job(make_loop + "; (while :; do [ -e /etc/x$((++i)) ]; ./loop; done) & while :; do :; done",
                              {"--explain", "--cpu", "500ms"});
  EXPECT_EQ(result.ending(), "cpu_limit");
  EXPECT_LT(result.number("/usage/user_ns") + result.number("/usage/system_ns"), 1'500'000'000);
}

TEST_P(Explained, FailureOnATerminalMentionsTheFlag) {
  EXPECT_THAT(outside("script -qc '$ENTOMB run -- false' /dev/null").out, HasSubstr("--explain"));
  EXPECT_EQ(outside("script -qc '$ENTOMB run -- true' /dev/null").out, "");
  EXPECT_EQ(entomb({"run", "--", "false"}).err, "");
}

}  // namespace entomb::test
