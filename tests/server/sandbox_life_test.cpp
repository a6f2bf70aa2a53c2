// How an open sandbox ends.
#include <csignal>

#include "tests/server/sandbox_test.hpp"

namespace entomb::test {

SANDBOX_SUITE(SandboxLife, ordinary_user);

TEST_P(SandboxLife, CloseCancelsItsCommandsAndThenCollects) {
  outside("git init -q r; echo old >r/f; git -C r add f; git -C r -c user.name=t -c user.email=t@t commit -qm x");
  serve();
  open({"--repo", "r", "--diff", "--collect", "f"});
  Process running = start_on_box(exec_words("echo new >f; echo; sleep 999"));
  running.read_line();
  EXPECT_EQ(Document(on_box({"close", "--adopt-to", "out"}).out).ending(), "exited 0");
  EXPECT_EQ(running.finish().status, 130);
  EXPECT_EQ(read("out/f"), "new\n");
  EXPECT_THAT(read("out/changes.patch"), HasSubstr("-old\n+new\n"));
  EXPECT_EQ(exec("true").ending(), "refused sandbox_closed");
  EXPECT_EQ(close().ending(), "exited 0") << "a second close gives the same result";
}

TEST_P(SandboxLife, EndsWhenIdleButNotWhileACommandRuns) {
  serve();
  const Line line = connect();
  line.call(1, "open", R"({"request": {"limits": {"idle": "2s"}, "collect": ["f"]}})");
  box = line.next()["/result/id"];
  line.call(2, "exec",
            R"({"id": ")" + box + R"(", "request": {"argv": ["sh", "-c", "sleep 3; touch f; sleep 999 &"]}})");
  EXPECT_EQ(line.next()["/result/verdict"], "exited");
  const Document ended = wait(box);
  EXPECT_EQ(ended.ending() + ended["/limits_hit"] + ended["/artifacts/0/path"], R"(wall_limit["idle"]f)");
  EXPECT_EQ(sleepers(), 0U);
}

TEST_P(SandboxLife, EndsAtItsWallAndWithItsConnection) {
  serve();
  open({"--wall", "2s"});
  exec("sleep 999", {"--wall", "1h"});
  const Document ended = wait(box);
  EXPECT_EQ(ended.ending() + ended["/limits_hit"], R"(wall_limit["wall"])");
  {
    const Line line = connect();
    line.call(1, "open", R"({"request": {}})");
    box = line.next()["/result/id"];
    EXPECT_EQ(exec("sleep 999 &").ending(), "exited 0");
  }
  EXPECT_EQ(wait(box).ending(), "cancelled");
  EXPECT_EQ(sleepers(), 0U);
}

TEST_P(SandboxLife, DrainWaitsOnlyForTheCommandsThatRun) {
  serve();
  open();
  Process running =
      start_on_box({"exec", "-i", "--", "sh", "-c", "trap 'echo signalled' TERM; echo; sleep 1; echo done"});
  running.read_line();
  server().signal(SIGTERM);
  EXPECT_EQ(running.finish().out, "done\n");
  EXPECT_EQ(server().finish().status, 0);
  serve();
  EXPECT_EQ(wait(box).ending(), "cancelled");
}

TEST_P(SandboxLife, IsLostWithItsCommandsAfterACrash) {
  serve();
  for (const bool whole_server : {false, true}) {
    open({"--key", whole_server ? "server" : "launcher"});
    const std::string id = on_box(exec_words("exec sleep 999", {"--detach"})).out.substr(0, 20);
    ASSERT_TRUE(eventually([&] { return sleepers() == 1; }));
    ::kill(whole_server ? server().pid() : server_group().named("entomb-launcher").at(0), SIGKILL);
    if (whole_server) {
      server().finish();
      serve();
    }
    EXPECT_THAT(wait(box).ending(), StartsWith("lost"));
    EXPECT_THAT(wait(id).ending(), StartsWith("lost"));
    EXPECT_EQ(sleepers(), 0U);
  }
  EXPECT_THAT(open({"--key", "server"}), HasSubstr("it has ended as lost"));
}

TEST_P(SandboxLife, EmptyRepositoryIsRefusedAndNotLeftOut) {
  serve();
  EXPECT_THAT(open({"--repo", ""}), HasSubstr("repo.url: is empty"));
}

TEST_P(SandboxLife, NeedsThePidsControllerWhateverIsWaived) {
  Process bare = start({"serve", "--socket", "sock", "--state", "state"}, {.undelegated = true});
  while (Document(bare.read_error_line())["/event"] != "ready") {
  }
  EXPECT_THAT(open({"--waive", "memory,pids"}), HasSubstr("an open sandbox needs the pids controller"));
  bare.signal(SIGTERM);
  EXPECT_EQ(bare.finish().status, 0);
}

}  // namespace entomb::test
