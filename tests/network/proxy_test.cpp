#include "tests/network/network_test.hpp"

namespace entomb::test {

struct Proxied : NetworkTest {
  // Python that defines ask(HEAD), which returns a socket to the proxy and the status line, and tunnel(TARGET).
  static std::string with_proxy(const std::string& program) {
    return python(R"(import os, socket, sys
def ask(head):
    s = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
    s.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    s.sendall(head.encode())
    answer = b""
    while not answer.endswith(b"\r\n\r\n"): answer += s.recv(1) or sys.exit("no answer")
    return s, answer.decode().split("\r")[0]
def tunnel(target): return ask(f"CONNECT {target} HTTP/1.1\r\n\r\n")
)" + program);
  }
};
INSTANTIATE_TEST_SUITE_P(As, Proxied, ::testing::Values(ordinary_user), user_name);

struct ProxiedForAll : NetworkTest {};
INSTANTIATE_TEST_SUITE_P(As, ProxiedForAll, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(ProxiedForAll, ReachesExactlyWhatIsListed) {
  const std::string script =
      "for url in http://example.org https://{,www.}example.org http://a.b.example.org; do curl -sf $url/hello || echo "
      "no; done";
  EXPECT_EQ(shell(script), "hello\nhello\nhello\nhello\n");
  EXPECT_EQ(online(script, {}).out(), "no\nno\nno\nno\n");
  EXPECT_EQ(online(script, {"--allow", "*.example.org:80,*.example.org:443"}).out(), "no\nno\nhello\nhello\n");
  const Document result = online(script, {"--allow", "example.org:443"});
  EXPECT_EQ(result.out(), "no\nhello\nno\nno\n");
  EXPECT_EQ(result["/network/0"], R"({"target":"example.org:80","allowed":false,"connections":1,"sent":0,"received":0,)"
                                  R"("reason":"it is not among the allowed targets"})");
  EXPECT_EQ(result["/network/1/target"] + result["/network/1/allowed"], "example.org:443true");
  EXPECT_GT(result.number("/network/1/received"), 6);
}

TEST_P(Proxied, JobWithoutAListHasNoProxy) {
  const Document result = online("env | grep -ic proxy; cat /proc/net/tcp | wc -l; ls /etc/entomb", {});
  EXPECT_EQ(result.out(), "0\n1\n");
  EXPECT_EQ(result["/network"], "[]");
}

TEST_P(Proxied, JobHoldsNoneOfTheSupervisorsSockets) {
  EXPECT_EQ(online("ls /proc/self/fd | xargs", {"--allow", "example.org:80"}).out(), "0 1 2 3\n");
}

TEST_P(Proxied, JobStillHasItsOwnLoopback) {
  EXPECT_EQ(online(R"(echo own >f; python3 -um http.server 3128 | (read -r; curl -s localhost:3128/f; kill 0))",
                   {"--allow", "example.org:80"})
                .out(),
            "own\n");
}

TEST_P(Proxied, NameMustResolveToAGlobalOrListedAddress) {
  const std::string script =
      "for name in private mapped mixed six spare missing; do curl -s $name.example.org/where; done";
  const Document result = online(script, {"--allow", "*.example.org:80"});
  const std::string denial =
      ".example.org:80 is denied: it resolves to the private address 10.9.8.7:80, which is not listed too\n";
  EXPECT_THAT(result.out(),
              StartsWith("entomb: private" + denial + "entomb: mapped" + denial +
                         "203.0.113.7\n2001:db8::7\n203.0.113.7\nentomb: missing.example.org:80: cannot resolve"));
  EXPECT_THAT(requests(), AllOf(Not(HasSubstr("10.9.8.7")), Not(HasSubstr("searched"))));
  EXPECT_THAT(online(script, {"--allow", "*.example.org:80,10.9.8.7:443"}).out(), StartsWith("entomb: private"));
  EXPECT_THAT(online(script, {"--allow", "*.example.org:80,10.9.8.7:80"}).out(), StartsWith("10.9.8.7\n10.9.8.7\n"));
  EXPECT_THAT(online("curl -s localhost/where", {"--allow", "localhost:80"}).out(), HasSubstr("the loopback address"));
  EXPECT_EQ(online("curl -s localhost/where", {"--allow", "localhost:80,127.0.0.1:80"}).out(), "127.0.0.1\n");
}

TEST_P(Proxied, ConnectsToTheAddressThatItChecked) {
  const Document result = online("for i in 1 2 3 4; do curl -sf rebinding.example.org/where || echo no; done",
                                 {"--allow", "rebinding.example.org:80"});
  EXPECT_EQ(result.out(), "203.0.113.7\nno\n203.0.113.7\nno\n");
  EXPECT_THAT(requests(), Not(HasSubstr("10.9.8.7")));
}

TEST_P(Proxied, DeniedNameIsNeverLookedUp) {
  EXPECT_THAT(online("curl -s secret-data.example.org", {"--allow", "example.org:80"}).out(), HasSubstr("denied"));
  EXPECT_EQ(requests(), "ready\n");
}

TEST_P(Proxied, SpellingsNeitherDefeatARuleNorFailOne) {
  const Document result = online(with_proxy(R"(
for target in "EXAMPLE.org.:80 [2001:DB8:0::0007]:80 [::ffff:203.0.113.7]:80 example.org:0080".split(): print(tunnel(target)[1][9:12])
for target in "example.org..:80 example.org:65616 example.org 3405803783:80 example.org:80@10.9.8.7:80 example.org.evil:80".split():
    print(tunnel(target)[1][9:12]))"),
                                 {"--allow", "Example.Org.:80,[2001:db8::7]:80,203.0.113.7:80"});
  EXPECT_EQ(result.out(), "200\n200\n200\n200\n403\n403\n403\n403\n403\n403\n") << result;
  EXPECT_EQ(result["/network/0/target"] + " " + result["/network/0/connections"], "example.org:80 2");
}

TEST_P(Proxied, PlainRequestNamesOnlyTheHostThatWasChecked) {
  const Document result = online(R"(head -c 2M /dev/urandom | base64 >body
    curl -si -H 'Host: other.example.org' -U user:word --data-binary @body example.org/mirror >answer
    tail -c $(wc -c <body) answer | cmp - body; grep -aiE '^(HTTP/|host:|proxy-|connection:)' answer | tr -d '\r'
    curl -s example.org/where other.example.org/where)",
                                 {"--allow", "example.org:80"});
  EXPECT_THAT(result.out(), StartsWith("HTTP/1.1 100 Continue\nHTTP/1.1 200 OK\nConnection: close\nHost: example.org\n"
                                       "Connection: close\n203.0.113.7\nentomb: other.example.org:80 is denied"));
  EXPECT_THAT(requests(), Not(HasSubstr("other")));
}

TEST_P(Proxied, TunnelKeepsEveryByteAndEachHalfsEnd) {
  const Document result = online(with_proxy(R"(import threading, time
s, _ = ask("CONNECT example.org:7 HTTP/1.1\r\n\r\nearly")
data = os.urandom(20 << 20)
threading.Thread(target=lambda: (s.sendall(data), s.shutdown(socket.SHUT_WR))).start()
time.sleep(.2)  # Lets every buffer fill.
print(s.makefile("rb").read() == b"early" + data + b"end"))"),
                                 {"--allow", "example.org:7"});
  EXPECT_EQ(result.out(), "True\n") << result;
  EXPECT_EQ(result.number("/network/0/sent"), (20 << 20) + 5);
  EXPECT_EQ(result.number("/network/0/received"), (20 << 20) + 8);
}

TEST_P(Proxied, UrgentByteStopsNothing) {
  const Document result = online(with_proxy(R"(s, _ = tunnel("example.org:7")
s.send(b"before"); s.send(b"!", socket.MSG_OOB); s.send(b"after")
answer = s.makefile("rb")
print(answer.read(11)); s.send(b"!", socket.MSG_OOB); s.send(b"last"); s.shutdown(socket.SHUT_WR); print(answer.read()))"),
                                 {"--allow", "example.org:7", "--wall", "1m"});
  EXPECT_EQ(result.out(), "b'beforeafter'\nb'lastend'\n") << result;
}

TEST_P(Proxied, AnswerToARefusedUploadArrivesBeforeTheReset) {
  const Document result = online(with_proxy(R"(import contextlib
for _ in range(20):
    s, _ = tunnel("example.org:80")
    with contextlib.suppress(OSError): s.sendall(b"POST /refuse HTTP/1.1\r\n\r\n" + bytes(32 << 20))
    assert s.recv(12) == b"HTTP/1.1 413")"),
                                 {"--allow", "example.org:80"});
  EXPECT_EQ(result.ending(), "exited 0") << result;
}

TEST_P(Proxied, UnreadDownloadKeepsItsPlace) {
  write("www/large", std::string(600 << 10, 'x'));
  const Document result = online(with_proxy(R"(held = []
for _ in range(3):
    s, status = ask("GET http://example.org/large HTTP/1.1\r\n\r\n")
    held.append(s); print(status[9:12])
    if "200" in status: s.shutdown(socket.SHUT_WR))"),
                                 {"--allow", "example.org:80", "--connections", "2"});
  EXPECT_EQ(result.out(), "200\n200\n503\n") << result;
}

TEST_P(Proxied, BadRequestsGetAReason) {
  const Document result = online(with_proxy(R"(
for head in ["GET /hello HTTP/1.1\r\n\r\n", "\x16\x03\x01\r\n\r\n", "GET http://example.org/\n\n",
             "GET http://example.org/ HTTP/1.1\r\nA: " + "a" * 40000 + "\r\n\r\n", "CONNECT example.org:9 HTTP/1.1\r\n\r\n",
             "GET http://example.org:7/ HTTP/1.1\r\n\r\n"]:
    print(ask(head)[1][9:12], end=" ")
for n in range(300): tunnel(f"host{n}:1")[0].close()
tunnel("example.org:80"))"),
                                 {"--allow", "example.org:80,example.org:9,example.org:7"});
  EXPECT_EQ(result.out(), "400 400 400 431 502 502 ") << result;
  EXPECT_EQ(result["/network/0/reason"], "cannot connect: Connection refused");
  EXPECT_EQ(result["/network/258/target"] + result["/network/258/connections"], "(others)44");
  EXPECT_EQ(result["/network/259/target"], "example.org:80");
}

TEST_P(Proxied, ConnectionsAreCapped) {
  const Document result = online(with_proxy(R"(held = [tunnel("example.org:7") for _ in range(4)]
print(*(status for _, status in held[2:]), sep="\n")
held[0][0].close()
print(tunnel("example.org:7")[1][9:12]))"),
                                 {"--allow", "example.org:7", "--connections", "3"});
  EXPECT_THAT(result.out(),
              AllOf(StartsWith("HTTP/1.1 200"), HasSubstr("503"), EndsWith("3 connections at once)\n200\n")));
  EXPECT_EQ(result["/limits_hit"], R"(["connections"])");
}

TEST_P(Proxied, BytesAreCapped) {
  write("www/large", std::string(3 << 20, 'x'));
  const std::string script = "curl -s example.org/large >f; echo $?; curl -s example.org/hello";
  EXPECT_EQ(online(script, {"--allow", "example.org:80", "--traffic", "4M"}).out(), "0\nhello\n");
  const Document result = online(script, {"--allow", "example.org:80", "--traffic", "1M"});
  EXPECT_EQ(result.out(), "56\nentomb: example.org:80 is denied: the job has reached its traffic limit\n");
  EXPECT_EQ(result.number("/network/0/sent") + result.number("/network/0/received"), 1 << 20);
  EXPECT_EQ(result["/limits_hit"], R"(["traffic"])");
}

TEST_P(Proxied, ConnectionsAndLookupsEndWithTheJobAndDelayNoOther) {
  serve({"-j", "2"}, in_world());
  const std::string id = submit(with_proxy(R"(held = tunnel("example.org:7")
tunnel("silent.example.org:7"))"),
                                {"--allow", "example.org:7,silent.example.org:7"});
  ASSERT_TRUE(eventually([&] { return requests().find("dns silent") != std::string::npos; }));
  EXPECT_EQ(client(run_words("curl -s example.org/hello", {"--allow", "example.org:80"})).out, "hello\n");
  EXPECT_EQ(Document(client({"show", id}).out)["/state"], "running");
  const std::string count_sockets = "ss -Htunp | grep -c pid=" + std::to_string(server().pid()) + ", || true";
  EXPECT_NE(shell(count_sockets), "0\n");
  EXPECT_EQ(client({"cancel", id}).out, "cancelled\n");
  EXPECT_TRUE(eventually([&] { return requests().ends_with("echo closed\n"); }));
  EXPECT_EQ(shell(count_sockets), "0\n");
}

TEST_P(Proxied, GitPipAndNpmWorkUnchanged) {
  write(".gitconfig", "[user]\nname = t\nemail = t@t\n[safe]\ndirectory = *\n");
  write("wheel/tiny.py", "print('from pip')");
  write("wheel/tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n");
  write("wheel/tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
  write("wheel/tiny-1.dist-info/RECORD", "");
  write("www/simple/tiny/index.html", R"(<!DOCTYPE html><a href="/tiny-1-py3-none-any.whl">tiny</a>)");
  write("package/package.json", R"({"name": "tiny", "version": "1.0.0"})");
  write("package/index.js", "console.log('from npm')");
  write("www/npm/tiny", R"({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
        {"name": "tiny", "version": "1.0.0", "dist": {"tarball": "https://example.org/tiny.tgz"}}}})");
  shell(R"(tar czf www/tiny.tgz package; (cd wheel; python3 -m zipfile -c ../www/tiny-1-py3-none-any.whl *)
           git init -q www/app; cd www/app; echo from git >f; git add f; git commit -qm one)");
  const std::string script =
      R"(set -e; git clone -q https://example.org/git/app a; git clone -q http://example.org/git/app b
    cat a/f b/f; python3 -m pip install -q --no-compile --target . --index-url https://example.org/simple tiny; python3 tiny.py
    npm install --no-audit --fetch-retries 0 --registry https://example.org/npm/ tiny >&2; node -r tiny -e '')";
  for (const char* start : {"", no_variables}) {
    const Document result = online(start + script, {"--allow", "example.org:443,example.org:80"});
    EXPECT_EQ(result.out(), "from git\nfrom git\nfrom pip\nfrom npm\n") << result;
  }
}

TEST_P(Proxied, CertificatesAreCheckedAgainstTheHostsOwn) {
  const Document result =
      job("curl -s https://example.org/hello; echo $?; cmp $SSL_CERT_FILE /etc/ssl/certs/ca-certificates.crt",
          {"--allow", "example.org:443"}, in_world(false));
  EXPECT_EQ(result.out() + result.ending(), "60\nexited 0");
}

TEST_P(Proxied, PolicyBoundsTheListAndTheTrailHasTheTargets) {
  serve({"--policy", write("policy.toml", R"([verbs.get]
argv = ["curl", "-s", "example.org/hello"]
network = ["example.org:80"]
[principals.me]
uid = 43210
argv = true
verbs = ["get"]
network = ["*.a.example.org:80"]
max.traffic = "1MiB")")},
        in_world());
  for (const char* rule :
       {"a.example.org:80", "*.example.org:80", "b.a.example.org:81", "127.0.0.1:80", "example.org:80"}) {
    EXPECT_THAT(submit("true", {"--allow", rule}), HasSubstr("may not reach")) << rule;
  }
  EXPECT_THAT(submit("true", {"--allow", "b.a.example.org:80", "--traffic", "2M"}), HasSubstr("at most 1MiB"));
  EXPECT_EQ(client({"run", "--verb", "get"}).out, "hello\n");
  EXPECT_THAT(client({"run", "--verb", "get", "--allow", "b.a.example.org:80"}).err, HasSubstr("not accept 'network'"));
  const std::string id = submit("curl -s {c.b,c.b,x}.a.example.org/hello", {"--allow", "*.B.a.example.org.:80"});
  EXPECT_EQ(wait(id)["/network/0/connections"], "2");
  EXPECT_EQ(trail({"--job", id}), "submitted started network_allowed network_denied ended");
  EXPECT_THAT(trail({"--job", id}, "/detail"), HasSubstr("c.b.a.example.org:80 x.a.example.org:80: it is not"));
}

TEST_P(Proxied, OwnLoopbackStaysOwnBesideARuleForTheHosts) {
  const Document result = online(R"(echo own >f; python3 -um http.server 3128 | (read -r
      curl -s {localhost,127.0.0.1,entomb}:3128/f 127.0.0.1/hello 127.0.0.1:3129; curl -sp localhost:3128/f; kill 0))",
                                 {"--allow", "127.0.0.1:80", "--traffic", "400"});
  EXPECT_EQ(result.out(),
            "own\nown\nown\nhello\nentomb: 127.0.0.1:3129 is denied: it is not among the allowed targets\nown\n");
  EXPECT_EQ(result["/network/0/target"] + " " + result["/network/1/target"] + " " + result["/network/2"],
            "127.0.0.1:80 127.0.0.1:3129 (absent)");
}

TEST_P(Proxied, JavaFindsTheProxy) {
  write("A.java", R"(class A { public static void main(String[] a) throws Exception {
      new java.net.URL("http://example.org/hello").openStream().transferTo(System.out);
      System.out.println(System.getProperty("own")); } })");
  EXPECT_EQ(
      online("java A.java", {"--input", "A.java", "--allow", "example.org:80", "--env", "JAVA_TOOL_OPTIONS=-Down=kept"})
          .out(),
      "hello\nkept\n");
}

}  // namespace entomb::test
