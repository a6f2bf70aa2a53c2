// The network of programs that know of no proxy.

#include <linux/netlink.h>
#include <seccomp.h>

#include "tests/network/network_test.hpp"

namespace entomb::test {

struct Direct : FarNetworkTest {
  // Python that defines dial(HOST, PORT), which returns a socket, and attempt(HOST, PORT), which says how that went.
  static std::string with_sockets(const std::string& program) {
    return python(R"(import errno, socket
def dial(host, port): return socket.create_connection((host, port), 60)
def attempt(host, port):
    try: dial(host, port).close()
    except socket.gaierror as error: return "unknown" if error.errno == socket.EAI_NONAME else repr(error)
    except OSError as error: return errno.errorcode.get(error.errno, repr(error))
    return "open"
)" + program);
  }

  // As on a kernel without nftables.
  Launch without_nftables() {
    return {.prepare = [enter_world = in_world().prepare] {
      enter_world();
      scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
      const std::array<scmp_arg_cmp, 2> conditions{{{0, SCMP_CMP_EQ, AF_NETLINK}, {2, SCMP_CMP_EQ, NETLINK_NETFILTER}}};
      seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0);
      seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPROTONOSUPPORT), SCMP_SYS(socket), 2, conditions.data());
      require(seccomp_load(filter) == 0, "seccomp");
    }};
  }
};
INSTANTIATE_TEST_SUITE_P(As, Direct, ::testing::Values(ordinary_user), user_name);

struct DirectForAll : Direct {};
INSTANTIATE_TEST_SUITE_P(As, DirectForAll, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(DirectForAll, ReachesWhatIsListedInBothFamilies) {
  const std::string script = no_variables + std::string(R"(
      for url in https://example.org far.example.org six.example.org 203.0.113.7 [2001:db8::7] 127.0.0.1; do
        curl -sf $url/where || echo no
      done; curl -6sf farsix.example.org/where || echo no)");
  const std::string everywhere =
      "203.0.113.7\n198.51.100.9\n2001:db8::7\n203.0.113.7\n2001:db8::7\n127.0.0.1\n2001:db8:1::9\n";
  EXPECT_EQ(shell("export CURL_CA_BUNDLE=certificate.pem; " + script), everywhere);
  const Document result =
      online(script, {"--allow", "example.org:443,*.example.org:*,203.0.113.7:80,[2001:db8::7]:*,127.0.0.1:80"});
  EXPECT_EQ(result.out() + result["/warnings"], everywhere + "[]") << result;
  EXPECT_EQ(result["/network/1/target"] + " " + result["/network/1/connections"], "far.example.org:80 1");
  EXPECT_EQ(online(script, {"--allow", "example.org:80,203.0.113.7:81,127.0.0.1:81"}).out(),
            "no\nno\nno\nno\nno\nno\nno\n");
}

TEST_P(Direct, ConnectSucceedsOnlyIfTheServerHasAccepted) {
  const std::string script = with_sockets(R"(
for target in ("example.org", 7), ("example.org", 9), ("missing.example.org.", 7), ("far.example.org", 80), ("10.9.8.7", 7):
    print(attempt(*target)))");
  EXPECT_EQ(shell(script), "open\nECONNREFUSED\nunknown\nopen\nopen\n");
  const Document result = online(script, {"--allow", "example.org:*,*.example.org:7", "--explain"});
  EXPECT_EQ(result.out(), "open\nECONNREFUSED\nunknown\nECONNREFUSED\nECONNREFUSED\n") << result;
  EXPECT_EQ(result["/network/1/reason"], "cannot connect: Connection refused");
  EXPECT_EQ(result["/network/3"],
            R"({"target":"far.example.org:80","allowed":false,"connections":1,"sent":0,"received":0,)"
            R"("reason":"it is not among the allowed targets"})");
  EXPECT_THAT(result["/denied"], AllOf(HasSubstr("--allow far.example.org:80"), HasSubstr("--allow 10.9.8.7:7"),
                                       Not(HasSubstr("198.19.")), Not(HasSubstr("127.0.0.11"))));
}

TEST_P(Direct, NameThatNoRuleAllowsIsNeverLookedUpAndIsAudited) {
  serve({}, in_world());
  const std::string id =
      submit(with_sockets(R"(print(attempt("Secret-Data.example.org", 80), attempt("example.org", 7)))"),
             {"--allow", "example.org:80"});
  const Document result = wait(id);
  EXPECT_EQ(result.out(), "unknown ECONNREFUSED\n");
  EXPECT_EQ(result["/network/0/target"] + " " + result["/network/0/connections"], "secret-data.example.org 1");
  EXPECT_THAT(requests(), Not(HasSubstr("secret")));
  EXPECT_THAT(trail({"--job", id}, "/detail"),
              HasSubstr("secret-data.example.org: no rule allows that name, so it does not "
                        "resolve example.org:7: it is not among"));
}

TEST_P(Direct, PublicReachesOtherHostsAndNothingNearby) {
  const std::string script = R"(for host in {far,farsix,own-and-far,www,six,private,mapped,loopback}.example.org \
      198.51.100.9 [2001:db8:1::9] 198.51.100.1 [2001:db8:1::1] 203.0.113.7 10.9.8.7 127.0.0.1 0.0.0.0 [::1]; do
        curl -sf "${flags[@]}" $host/where || echo no
      done | xargs)";
  EXPECT_THAT(shell(script), Not(HasSubstr("no")));
  for (const char* start : {no_variables, "flags=(--noproxy ''); "}) {
    const Document result = online(start + script, {"--allow", "public"});
    EXPECT_EQ(
        result.out(),
        "198.51.100.9 2001:db8:1::9 198.51.100.9 no no no no no 198.51.100.9 2001:db8:1::9 no no no no no no no\n");
    EXPECT_EQ(result["/network/3/reason"],
              "it resolves to the host's own address 203.0.113.7:80, which is not listed too");
  }
  EXPECT_THAT(online("curl -s link-local.example.org", {"--allow", "public"}).out(),
              HasSubstr("the link-local address"));
  EXPECT_EQ(online("curl -s private.example.org/where", {"--allow", "public,10.9.8.7:*"}).out(), "10.9.8.7\n");
}

TEST_P(Direct, NothingButTcpLeavesAndRootCannotChangeThat) {
  gives_range_ = true;
  const std::string script = with_sockets(R"(from socket import *
def outcome(action):
    try: action()
    except OSError as error: return errno.errorcode[error.errno]
    return "done"
for family, host in (AF_INET, "203.0.113.7"), (AF_INET6, "2001:db8::7"):
    print(outcome(lambda: socket(family, SOCK_DGRAM).sendto(b"", (host, 9))), outcome(lambda: socket(family, SOCK_RAW, 255)))
print(outcome(lambda: socket(AF_NETLINK, SOCK_RAW, 12)), outcome(lambda: socket().bind(("192.0.2.1", 0))))
print(outcome(lambda: sethostname("other"))))");
  for (const Words& more : {Words{"--user", "job"}, Words{"--user", "root"}, Words{"--user=root", "--explain"}}) {
    EXPECT_EQ(online(script, {"--allow", "203.0.113.7:*,[2001:db8::7]:*", more[0], more[1]}).out(),
              "EPERM EPERM\nEPERM EPERM\nEAFNOSUPPORT EADDRNOTAVAIL\nEPERM\n");
  }
}

TEST_P(Direct, JobHasItsOwnServersOnThePortsThatItAlsoReachesOutside) {
  gives_range_ = true;
  const Document result = online(with_sockets(R"(
outside = dial("example.org", 7)
own, names = socket.socket(), socket.socket(type=socket.SOCK_DGRAM)
own.bind(("", 7)); own.listen(); names.bind(("", 53))
for host in "localhost", "198.18.0.1":
    dial(host, 7).send(b"own"); print(own.accept()[0].recv(9))
again = dial("example.org", 7); again.send(b"echo"); print(again.recv(9), attempt("localhost", 9), attempt("::1", 9)))"),
                                 {"--allow", "example.org:7,127.0.0.1:7", "--user", "root"});
  EXPECT_EQ(result.out(), "b'own'\nb'own'\nb'echo' ECONNREFUSED ECONNREFUSED\n") << result;
  EXPECT_EQ(result["/network/0/connections"] + result["/network/1"], "2(absent)");
}

TEST_P(Direct, ManyConnectionsAtOnceKeepTheirBytesApart) {
  const Document result = online(with_sockets(R"(import os
from concurrent.futures import ThreadPoolExecutor
def echo(number):
    data = os.urandom(50_000)
    with dial(("example.org", "far.example.org", "six.example.org")[number % 3], 7) as s:
        s.sendall(data); s.shutdown(socket.SHUT_WR)
        return s.makefile("rb").read() == data + b"end"
print(sum(ThreadPoolExecutor(30).map(echo, range(150)))))"),
                                 {"--allow", "example.org:7,*.example.org:7"});
  EXPECT_EQ(result.out(), "150\n") << result;
  EXPECT_EQ(result["/network/0/connections"] + " " + result["/network/0/sent"], "50 2500000");
}

TEST_P(Direct, ConnectionsAndBytesAreCapped) {
  write("www/large", std::string(3 << 20, 'x'));
  const Document crowded = online(with_sockets(R"(held = [dial("example.org", 7) for _ in range(2)]
print(attempt("example.org", 7)); held.pop().close(); print(attempt("example.org", 7)))"),
                                  {"--allow", "example.org:7", "--connections", "2"});
  EXPECT_EQ(crowded.out() + crowded["/limits_hit"], "ECONNREFUSED\nopen\n[\"connections\"]") << crowded;
  const Document greedy =
      online(no_variables + std::string("curl -s example.org/large >f; echo $?; curl -s example.org; echo $?"),
             {"--allow", "example.org:80", "--traffic", "1M"});
  EXPECT_EQ(greedy.out() + greedy["/limits_hit"], "56\n7\n[\"traffic\"]");
  EXPECT_EQ(greedy.number("/network/0/sent") + greedy.number("/network/0/received"), 1 << 20);
}

TEST_P(Direct, WhatAJobHasSentArrivesAfterItsExitOrTheResultSaysSo) {
  const Document result =
      online("head -c 3000000 /dev/zero >/dev/tcp/example.org/9000", {"--allow", "example.org:9000"});
  EXPECT_EQ(result["/network/0/sent"] + result["/warnings"], "3000000[]");
  EXPECT_TRUE(eventually([&] { return requests().ends_with("sink took 3000000\n"); })) << requests();
  const Document stuck =
      online("timeout 0.2 cat /dev/zero >/dev/tcp/example.org/9100", {"--allow", "example.org:9100", "--wall", "3s"});
  EXPECT_THAT(stuck["/warnings/0"], HasSubstr("had not taken all that the job sent")) << stuck;
}

TEST_P(Direct, ClosedConnectionToAServerThatHangsGivesUpItsPlaceButAHalfClosedOneStays) {
  const Document result = online(with_sockets(R"(half = dial("example.org", 9100); half.shutdown(socket.SHUT_WR)
dial("example.org", 9100).close()
while attempt("example.org", 7) != "open": pass
held = dial("example.org", 7)
print(attempt("example.org", 7)))"),
                                 {"--allow", "example.org:*", "--connections", "2", "--wall", "2m"});
  EXPECT_EQ(result.out(), "ECONNREFUSED\n") << result;
}

TEST_P(Direct, ServerAtTheJobsOwnHostNameIsReachedAndIsNoDenial) {
  const Document result = online(R"(echo own >f; python3 -um http.server -b web 3128 | (read -r
      curl -s web:3128/f; curl -s --noproxy '' web:3128/f web:3129; kill 0))",
                                 {"--allow", "none", "--hostname", "web"});
  EXPECT_EQ(result.out() + result["/network"], "own\nown\nentomb: web:3129: cannot connect: Connection refused\n[]");
}

TEST_P(Direct, ToolchainsHaveResolversOfTheirOwnThatWork) {
  write("A.java", R"(class A { public static void main(String[] urls) throws Exception {
      for (var url : urls) new java.net.URL(url).openStream().transferTo(System.out); } })");
  write(
      "a.js",
      R"((async () => { for (const url of process.argv.slice(2)) console.log((await (await fetch(url)).text()).trim());
      console.log((await require('dns').promises.resolve4('example.org')).length) })())");
  write("a.go", R"(package main
      import ("io"; "net/http"; "os")
      func main() { for _, url := range os.Args[1:] { r, err := http.Get(url); if err != nil { panic(err) }; io.Copy(os.Stdout, r.Body) } })");
  shell("CGO_ENABLED=0 GOCACHE=$PWD/cache HOME=$PWD /usr/bin/go build a.go");
  const Document result = online(
      no_variables + std::string("for run in 'java A.java' 'node a.js' ./a; do $run "
                                 "http://{example.org,six.example.org,[2001:db8::7]}/where; done | xargs"),
      {"--input=A.java", "--input=a.js", "--input=a", "--allow", "example.org:80,six.example.org:80,[2001:db8::7]:80"});
  const std::string each = "203.0.113.7 2001:db8::7 2001:db8::7";
  EXPECT_EQ(result.out(), each + " " + each + " 1 " + each + "\n") << result;
}

TEST_P(Direct, NoVariablesLeavesTheEnvironmentAsItIsWithoutANetwork) {
  const Document result =
      job("env; curl -s example.org/hello", {"--allow", "example.org:80", "--no-network-variables"}, in_world());
  EXPECT_EQ(result.out(), job("env; echo hello").out());
}

TEST_P(Direct, HostThatCannotInterceptSaysSoAndHasTheProxyAlone) {
  const Document result = job("curl -s example.org/hello; curl -s --noproxy '*' 203.0.113.7; echo $?",
                              {"--allow", "example.org:80,203.0.113.7:80"}, without_nftables());
  EXPECT_EQ(result.out(), "hello\n7\n");
  EXPECT_THAT(result["/warnings/0"], AllOf(StartsWith("only programs that use $https_proxy"), HasSubstr("modprobe")));
  EXPECT_EQ(job("true", {"--group", "g"}, without_nftables()).ending(), "refused control_unavailable");
  EXPECT_EQ(job("true", {"--allow", "public", "--no-network-variables"}, without_nftables()).ending(),
            "refused control_unavailable");
  const Finished doctor = start({"doctor"}, without_nftables()).finish();
  EXPECT_THAT(doctor.out,
              AllOf(::testing::ContainsRegex("interception +MISSING"), HasSubstr("This host can run jobs")));
}

struct Upstream : FarNetworkTest {
  const std::string url = "http://farm:s3cr3t:with%20$odd%20`bytes`@localhost:8118/";
};
INSTANTIATE_TEST_SUITE_P(As, Upstream, ::testing::Values(ordinary_user), user_name);

TEST_P(Upstream, CarriesWhatTheRulesAllowAndNothingElse) {
  const std::string script =
      "for host in outside.test www.example.org private.example.org 10.9.8.7:81 other.test; do curl -sf $host/where || "
      "echo no; done";
  for (const char* start : {"", no_variables}) {
    const Document result =
        online(start + script, {"--allow", "outside.test:80,*.example.org:80", "--upstream-proxy", url});
    EXPECT_EQ(result.out(), "198.51.100.9\n198.51.100.9\nno\nno\nno\n") << result;
  }
  EXPECT_THAT(requests(), AllOf(HasSubstr("upstream CONNECT outside.test:80"), Not(HasSubstr("CONNECT private")),
                                Not(HasSubstr("10.9.8.7")), Not(HasSubstr("other"))));
  EXPECT_EQ(online("curl -s 10.9.8.7/where", {"--allow", "10.9.8.7:80", "--upstream-proxy", url}).out(), "10.9.8.7\n");
}

TEST_P(Upstream, PublicGoesOnlyToAddressesThatWereChecked) {
  const Document result =
      online("for host in far.example.org www.example.org outside.test; do curl -sf $host/where || echo no; done",
             {"--allow", "public", "--upstream-proxy", url});
  EXPECT_EQ(result.out(), "198.51.100.9\nno\nno\n");
  EXPECT_THAT(result["/network/2/reason"], HasSubstr("allow it by name"));
  EXPECT_THAT(requests(),
              AllOf(HasSubstr("upstream CONNECT 198.51.100.9:80"), Not(::testing::ContainsRegex("CONNECT [a-z]"))));
}

TEST_P(Upstream, CredentialReachesNoJobAndNoResult) {
  const Document result =
      online("curl -si banned.test; curl -s outside.test/mirror; cat /proc/*/{environ,cmdline} 2>&1",
             {"--allow", "banned.test:80,outside.test:80", "--upstream-proxy", url});
  EXPECT_EQ(result["/network/0/reason"], "the upstream proxy failed: it answered 407, which asks for a credential");
  EXPECT_THAT(result.out() + result[""],
              AllOf(HasSubstr("Host: outside.test"), Not(HasSubstr("s3cr3t")), Not(HasSubstr("ZmFybTpz"))));
  const Finished wrong = entomb({"run", "--upstream-proxy", "socks5://farm:s3cr3t@localhost", "--", "true"});
  EXPECT_THAT(wrong.err, AllOf(HasSubstr("--upstream-proxy: must be http://"), Not(HasSubstr("s3cr3t"))));
}

}  // namespace entomb::test
