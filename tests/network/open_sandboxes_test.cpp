// What only an open sandbox's network can do: change its rules, forward a port, and serve a group.

#include <sys/resource.h>

#include "tests/network/network_test.hpp"

namespace entomb::test {

struct OpenNetworks : NetworkTest {
  static constexpr uid_t other_user = 43211;
  const std::string fetch = no_variables + std::string("curl -sf example.org/hello || echo no");

  void serve_two_teams() {
    serve({"--policy", write("policy.toml", R"([principals.me]
uid = 43210
argv = true
network = ["*.example.org:*"]
groups = ["task*"]
max_open = 9
[principals.other]
uid = 43211
argv = true
groups = ["*"]
max_open = 9)")},
          in_world());
  }

  // A web server that answers with its client's address. The command ends once it listens.
  void start_server(const std::string& box, const std::string& address, int port, std::optional<uid_t> uid = {}) {
    const Document started = exec(box,
                                  python(R"py(import os, socket
server = socket.create_server((")py" + address +
                                         "\", " + std::to_string(port) + R"py())
if os.fork() == 0:
    while True:
        client, (peer, _) = server.accept()
        client.recv(9999); client.sendall(b"HTTP/1.0 200 OK\r\n\r\n%s\n" % peer.encode()); client.close())py"),
                                  uid);
    ASSERT_EQ(started.ending(), "exited 0") << started;
  }
};
INSTANTIATE_TEST_SUITE_P(As, OpenNetworks, ::testing::Values(ordinary_user), user_name);

TEST_P(OpenNetworks, RulesAreReplacedAndForksHaveTheNewOnes) {
  serve({}, in_world());
  const std::string box = open({"--allow", "none"});
  EXPECT_EQ(exec(box, fetch).out(), "no\n");
  EXPECT_EQ(client({"network", box, "--allow", "example.org:80,example.org:7"}).status, 0);
  EXPECT_EQ(exec(box, fetch).out(), "hello\n");
  EXPECT_THAT(client({"network", box, "--allow", "example.org"}).err, HasSubstr("needs a port"));
  EXPECT_EQ(exec(box, "curl -s example.org/hello").out(), "hello\n");
  EXPECT_EQ(client({"network", box}).status, 0);
  const Document denied = exec(box, "curl -sf example.org/hello || echo no");
  EXPECT_EQ(denied.out() + denied["/network/0/target"], "no\nexample.org:80");
  EXPECT_THAT(trail({"--job", box}, "/detail"), ::testing::ContainsRegex("example.org:80,example.org:7 .* none "));

  const std::string installer = open({"--allow", "example.org:80"});
  const auto fork_of = [&](const std::string& id) { return client({"fork", id}).out.substr(0, id.size()); };
  EXPECT_EQ(exec(fork_of(installer), fetch).out(), "hello\n");
  client({"network", installer});
  EXPECT_EQ(exec(fork_of(fork_of(installer)), fetch).out(), "no\n");

  const std::string offline = open({});
  EXPECT_EQ(client({"network", offline}).status, 0);
  EXPECT_THAT(client({"network", offline, "--allow", "public"}).err, HasSubstr("open it with --allow none"));
}

TEST_P(OpenNetworks, ConnectionsThatTheNewRulesForbidAreReset) {
  serve({}, in_world());
  const std::string box = open({"--allow", "*.example.org:7,10.9.8.7:7"});
  Process command = start_client({"exec", box, "-i", "--", "bash", "-c", python(R"(import os, socket
held = [socket.create_connection((name + ".example.org", 7)) for name in ("kept", "dropped", "private")]
held.append(socket.create_connection(("127.0.0.1", 888)))
held[3].send(b"CONNECT dropped.example.org:7 HTTP/1.1\r\n\r\n"); held[3].recv(99)
print("connected", flush=True); os.read(0, 1)
for s in held:
    try: s.send(b"echo"); print(s.recv(9).decode())
    except ConnectionResetError: print("reset"))")});
  ASSERT_EQ(command.read_line(), "connected");
  client({"network", box, "--allow", "kept.example.org:7,private.example.org:7"});
  EXPECT_EQ(command.finish().out, "echo\nreset\nreset\nreset\n");
}

TEST_P(OpenNetworks, PolicyBoundsNewRulesAndGroupsAlsoAfterAReload) {
  serve_two_teams();
  for (const char* rule : {"public", "example.org:*"}) EXPECT_THAT(open({"--allow", rule}), HasSubstr("may not reach"));
  EXPECT_THAT(open({"--group", "db"}), HasSubstr("may not join the group 'db'"));
  const std::string box = open({"--allow", "none"});
  EXPECT_THAT(client({"network", box, "--allow", "public"}).err, HasSubstr("may not reach 'public'"));
  EXPECT_THAT(client({"network", box}, other_user).err, HasSubstr("there is no job"));
  EXPECT_THAT(client({"forward", box, "80"}, other_user).err, HasSubstr("there is no job"));
  EXPECT_EQ(client({"network", box, "--allow", "www.example.org:*"}).status, 0);

  Process forward = start_client({"forward", box, "3000"});
  Process running = start_client(
      {"exec", box, "-i", "--", "bash", "-c", "exec 3<>/dev/tcp/www.example.org/7; echo connected; cat <&3"});
  ASSERT_EQ(forward.read_line().substr(0, 4) + running.read_line(), "127.connected");
  write("policy.toml", "[principals.me]\nuid = 43210\nargv = true\nmax_open = 9");
  server().signal(SIGHUP);
  await_log("reloaded");
  EXPECT_THAT(forward.finish().err, HasSubstr("has taken back"));
  EXPECT_THAT(running.finish().err, HasSubstr("Connection reset"));
  EXPECT_THAT(client({"fork", box}).err, HasSubstr("has taken back"));
  EXPECT_EQ(client({"network", box}).status, 0);
  EXPECT_EQ(exec(box, "echo usable").out(), "usable\n");
}

TEST_P(OpenNetworks, ForwardReachesAPortUntilItIsStoppedOrTheSandboxEnds) {
  serve({}, in_world());
  const std::string box = open({});
  Process chosen = start_client({"forward", box, "8080:3000"});
  ASSERT_EQ(chosen.read_line(), "127.0.0.1:8080");
  EXPECT_EQ(shell("curl -s localhost:8080 || echo nobody"), "nobody\n");
  start_server(box, "127.0.0.1", 3000);
  EXPECT_EQ(shell("curl -s localhost:8080; curl -s 203.0.113.7:8080 || echo $?"), "127.0.0.1\n7\n");
  EXPECT_THAT(client({"forward", box, "8080:3000"}).err, HasSubstr("Address already in use"));
  for (const char* ports : {"80:3000", "0", "70000", "888", "a:b", ":"})
    EXPECT_EQ(client({"forward", box, ports}).status, 125) << ports;
  chosen.signal(SIGINT);
  EXPECT_EQ(chosen.finish().status, 0);
  EXPECT_TRUE(eventually([&] { return shell("curl -s localhost:8080 || echo $?") == "7\n"; }));

  Process any = start_client({"forward", box, "3000"});
  const std::string address = any.read_line();
  EXPECT_EQ(shell("curl -s " + address), "127.0.0.1\n");
  client({"close", box});
  EXPECT_EQ(any.finish().err, "entomb: the sandbox has ended\n");
  EXPECT_EQ(shell("curl -s " + address + " || echo $?"), "7\n");
  EXPECT_THAT(trail({"--job", box}, "/detail"), HasSubstr("127.0.0.1:8080 to port 3000"));
}

TEST_P(OpenNetworks, ForwardFindsAServerAtTheHostNameAndNeverGoesOnToTheHost) {
  serve({}, in_world());
  const std::string box = open({"--allow", "127.0.0.1:80"});
  start_server(box, "entomb", 3000);
  Process to_server = start_client({"forward", box, "3000"});
  Process to_nobody = start_client({"forward", box, "80"});
  EXPECT_EQ(shell("curl -s " + to_server.read_line() + "; curl -s " + to_nobody.read_line() + " || echo nobody"),
            "127.0.0.1\nnobody\n");
  client({"close", box});
  EXPECT_EQ(to_server.finish().status + to_nobody.finish().status, 0);
}

TEST_P(OpenNetworks, CommandHearsOfTheFailuresAndLimitsThatItMet) {
  serve({}, in_world());
  const std::string box = open({"--allow", "example.org:*", "--traffic", "100"});
  const Document result = exec(box, "curl -s example.org:9; curl -s example.org/hello");
  EXPECT_EQ(result["/network/0/reason"] + result["/limits_hit"], R"(cannot connect: Connection refused["traffic"])");
  const Document next = exec(box, "true");
  EXPECT_EQ(next["/network"] + next["/limits_hit"], "[][]");
}

TEST_P(OpenNetworks, ForwardKeepsASandboxFromBeingIdle) {
  serve({}, in_world());
  const std::string box = open({"--idle", "1s"});
  Process busy = start_client({"exec", box, "-i", "--", "cat"});
  Process forward = start_client({"forward", box, "3000"});
  ASSERT_THAT(forward.read_line(), StartsWith("127.0.0.1:"));
  busy.finish();
  EXPECT_EQ(wait(open({"--idle", "1500ms"})).ending(), "wall_limit");
  EXPECT_EQ(Document(client({"show", box}).out)["/state"], "open");
  forward.signal(SIGTERM);
  forward.finish();
  EXPECT_THAT(wait(box)["/limits_hit"], HasSubstr("idle"));
}

TEST_P(OpenNetworks, MembersOfAGroupReachEachOtherAndNobodyElseDoes) {
  serve_two_teams();
  const std::string db = open({"--group", "task", "--hostname", "DB", "--allow", "www.example.org:80"});
  const std::string web = open({"--group", "task", "--hostname", "web"});
  EXPECT_THAT(open({"--group", "task", "--hostname", "db"}), HasSubstr("has a 'db' already"));
  EXPECT_EQ(exec(web, "hostname; hostname -i; cat /etc/hostname; getent hosts db | xargs").out(),
            "web\n198.18.0.2\nweb\n198.18.0.1 db\n");
  EXPECT_EQ(exec(web, "curl -s db:5432; echo $?").out(), "7\n");
  start_server(db, "0.0.0.0", 5432);
  start_server(db, "127.0.0.1", 6000);
  start_server(web, "web", 8000);

  const std::string probe =
      R"(for url in db:5432 198.18.0.1:5432 db:6000 db:887; do curl -sf $url || echo no; done | xargs
                               curl -sf -x db:888 www.example.org/hello || echo no)";
  EXPECT_EQ(exec(web, probe).out(), "198.18.0.2 198.18.0.2 no no\nno\n");
  EXPECT_EQ(exec(db, "curl -s web:8000 db:5432; curl -s --noproxy '*' web:8000").out(),
            "198.18.0.1\n198.18.0.1\n198.18.0.1\n");
  EXPECT_EQ(client(run_words("curl -s db:5432", {"--group", "task"})).out, "198.18.0.3\n");
  open({"--group", "task2"});
  open({"--group", "task"}, other_user);  // These two take the first address of their groups.
  EXPECT_EQ(client(run_words(probe, {"--group", "task2"})).out, "no no no no\nno\n");
  EXPECT_EQ(client(run_words(probe, {"--group", "task"}), other_user).out, "no no no no\nno\n");
  EXPECT_EQ(client(run_words(probe, {"--allow", "www.example.org:80"})).out, "no no no no\nno\n");

  client({"network", db});
  EXPECT_EQ(exec(web, "curl -s db:5432").out(), "198.18.0.2\n");
  client({"close", db});
  EXPECT_EQ(exec(web, "curl -s db:5432; echo $?").out(), "6\n");
  EXPECT_THAT(Document(client({"close", web}).out)["/network"],
              HasSubstr(R"("target":"db:5432","allowed":true,"connections":4)"));
}

TEST_P(OpenNetworks, SandboxesShareTheFdsForConnectionsAndEachIsSureOfOne) {
  serve({"-j", "2"}, {.prepare = [enter_world = in_world().prepare] {
          enter_world();
          const rlimit few{700, 700};
          require(::setrlimit(RLIMIT_NOFILE, &few) == 0, "setrlimit");
        }});
  std::array<std::string, 20> boxes;
  for (std::string& box : boxes) box = open({"--allow", "example.org:*", "--connections", "400"});
  Process hog = start_client({"exec", boxes.front(), "-i", "--", "bash", "-c", python(R"(import os, socket
held, address = [], socket.gethostbyname("example.org")
try:
    while True: held.append(socket.create_connection((address, 7)))
except ConnectionRefusedError: print(10 < len(held) < 400, flush=True)
os.read(0, 1))")});
  EXPECT_EQ(hog.read_line(), "True");
  EXPECT_EQ(exec(boxes.back(), fetch).out(), "hello\n");
  EXPECT_EQ(client(run_words("echo room")).out, "room\n");
  hog.finish();
  EXPECT_THAT(Document(client({"close", boxes.front()}).out)["/warnings/0"], HasSubstr("raise its ulimit -n"));
}

}  // namespace entomb::test
