// When a sandbox's image and caches are stored, and what its result says when they are not.

#include "core/text/text.hpp"
#include "tests/image/image_test.hpp"
#include "tests/server/sandbox_test.hpp"

namespace entomb::test {

struct Publishing : WithImages<SandboxTest> {
  void SetUp() override {
    SandboxTest::SetUp();
    add_image("base");
  }
  std::string open_with_cache(Words flags = {}) {
    flags.insert(flags.end(), {"--image", "base", "--cache", "c:/c"});
    return open(std::move(flags));
  }
  Finished in_box(const std::string& script, Words flags = {}) {
    flags.insert(flags.begin(), "exec");
    flags.insert(flags.end(), {"--", "sh", "-c", script});
    return on_box(std::move(flags));
  }
  // The test's own user is the principal "own".
  std::string policy(const std::string& grants, const std::string& verbs = {}) {
    return write("policy.toml",
                 formatted("{}\n[principals.own]\nuid = {}\nargv = true\nmax_open = 9\n{}\n", verbs, user(), grants));
  }
  void reload(const std::string& grants, const std::string& verbs = {}) {
    policy(grants, verbs);
    server().signal(SIGHUP);
    await_log("reloaded");
  }
  std::string own_names() { return names("image", {"--as", "own"}) + "/" + names("cache", {"--as", "own"}); }
};
INSTANTIATE_TEST_SUITE_P(As, Publishing, ::testing::Values(ordinary_user), user_name);

TEST_P(Publishing, NothingIsStoredIfClosingCutsACommandShort) {
  serve();
  open_with_cache({"--save", "ready"});
  in_box("trap 'exit 0' TERM; echo half | tee f >/c/f; /bin/sh -c 'mkfifo p; cat p' & wait", {"--detach"});
  ASSERT_TRUE(eventually([&] { return in_box("test -p p").status == 0; }));
  EXPECT_THAT(on_box({"close"}).err, HasSubstr("a command is running"));
  EXPECT_EQ(in_box("cat f").out, "half\n");

  open_with_cache();
  in_box("echo half >/c/f; mkfifo p; cat p", {"--detach"});
  ASSERT_TRUE(eventually([&] { return in_box("test -p p").status == 0; }));
  EXPECT_THAT(close()["/warnings/0"], StartsWith("the cache 'c' stays as it was: closing cut a command short"));
  EXPECT_EQ(names("image") + "/" + names("cache"), "base/");

  // A service in the background, and a command that was cancelled before, stand in the way of nothing.
  open_with_cache({"--save", "ready"});
  in_box("echo whole >/c/f; sleep 999 &");
  client({"cancel", std::string(trim(in_box("sleep 999", {"--detach"}).out))});
  EXPECT_EQ(close()["/warnings"], "[]");
  EXPECT_EQ(on("ready", "cat /c/f", {"--cache", "c:/c"}).out(), "whole\n");
}

TEST_P(Publishing, NothingIsStoredThatABackgroundProcessHadOpen) {
  serve();
  open_with_cache({"--save", "ready", "--user", "root"});
  in_box("mkfifo /tmp/p; cat <>/tmp/p >/c/f & echo half >/tmp/p; until [ -s /c/f ]; do :; done");
  const Document result = close();
  EXPECT_THAT(result["/warnings/0"], HasSubstr("stopped while it had '/c/f' open for writing")) << result;
  EXPECT_EQ(names("image") + "/" + names("cache"), "base ready/");

  // One fails on SIGTERM. The other begins to write only then, and is killed.
  for (const char* writer : {"trap 'exit 1' TERM; exec 3>/f", "trap 'exec 3>f' TERM"}) {
    open_with_cache({"--save", "other", "--user", "root"});
    in_box(
        formatted("echo 1 >/c/g; mkfifo /tmp/p; ({}; echo >/tmp/p; while :; do sleep 1; done) & read </tmp/p", writer));
    EXPECT_THAT(on_box({"close"}).err, HasSubstr("/f' open for writing")) << writer;
  }
  EXPECT_EQ(names("image") + "/" + names("cache"), "base ready/");
}

TEST_P(Publishing, NothingIsStoredThatABackgroundProcessHadMapped) {
  serve();
  const std::string writer = R"(
import mmap, os, time
file = os.open("/c/f", os.O_RDWR | os.O_CREAT)
os.ftruncate(file, 100)
memory = mmap.mmap(file, 100)
os.closerange(3, 10)
memory[0] = 1
if os.fork() == 0: time.sleep(999))";
  const Document result(client({"run", "--json", "--cache", "c:/c", "--", "python3", "-c", writer}).out);
  EXPECT_THAT(result["/warnings/0"], HasSubstr("stopped while it had '/c/f' open for writing")) << result;
  EXPECT_EQ(names("cache"), "");
}

TEST_P(Publishing, NothingIsStoredThatBackgroundProcessesStillChange) {
  serve();
  open_with_cache({"--save", "ready"});
  // No file is open for long enough to give it away.
  in_box("while :; do i=$((i + 1)); ln -s x $i; cp /etc/passwd /c/$i; usleep 10000; done &");
  EXPECT_THAT(on_box({"close"}).err, HasSubstr("were stopped while they were still changing files"));
  EXPECT_EQ(names("image"), "base");
  // The user has been told, and may want the image all the same. Nobody has said that of the cache.
  EXPECT_THAT(close()["/warnings/0"], StartsWith("the cache 'c' stays as it was: "));
  EXPECT_EQ(names("image") + "/" + names("cache"), "base ready/");
}

TEST_P(Publishing, NothingIsStoredOfAWriterThatPausesBetweenItsFiles) {
  serve();
  open({"--cache", "c:/opt/c"});
  exec("(while kill -0 $$; do :; done; sleep 0.2; echo 1 >/opt/c/a; exec tail -f /dev/null) 2>/dev/null &");
  ASSERT_TRUE(eventually([&] { return !server_group().named("tail").empty(); }));
  EXPECT_THAT(close()["/warnings/0"], StartsWith("the cache 'c' stays as it was: "));
  EXPECT_EQ(names("cache"), "");
}

TEST_P(Publishing, DaemonsThatAreIdleOrEndCleanlyStandInTheWayOfNothing) {
  serve();
  open_with_cache({"--save", "ready"});
  const auto start_daemon = [&](const std::string& setup, const std::string& work) {
    constexpr const char* script =
        "rm -f /tmp/p; mkfifo /tmp/p; ({}; echo >/tmp/p; while :; do {}; done) & read </tmp/p";
    ASSERT_EQ(in_box(formatted(script, setup, work)).status, 0);
  };
  start_daemon("exec >log", "echo talk; usleep 10000");
  start_daemon("exec >/c/said 2>&1", "echo talk; usleep 10000");
  start_daemon("exec 3<>/c/state.db", "sleep 999");
  start_daemon("exec 3>/c/f; echo begun >&3; trap 'echo ended >&3; exit 0' TERM", "sleep 999");
  Document result = close();
  EXPECT_EQ(result["/warnings"], "[]") << result;
  EXPECT_EQ(on("ready", "cat /c/f; uniq log", {"--cache", "c:/c"}).out(), "begun\nended\ntalk\n");

  open_with_cache();
  start_daemon("trap 'echo ended >/c/f; exit 0' TERM", "echo busy >/c/f; usleep 10000");
  EXPECT_EQ(close()["/warnings"], "[]");
  EXPECT_EQ(on("base", "cat /c/f", {"--cache", "c:/c"}).out(), "ended\n");
}

TEST_P(Publishing, DrainStoresNoCacheThatABackgroundProcessHadOpen) {
  serve();
  open_with_cache();
  in_box("exec 3>/c/f; sleep 999 &");
  server().signal(SIGTERM);
  EXPECT_TRUE(eventually([&] { return server_group().processes().empty(); }));
  stop(true);
  EXPECT_THAT(Document(stored({"show", box}).out)["/warnings/0"], HasSubstr("'/c/f' open for writing"));
  EXPECT_EQ(names("cache"), "");
}

TEST_P(Publishing, PutIsRecognisedWhereverItsPathLeads) {
  write("token", "secret\n");
  serve();
  const auto open_and_put = [&] {
    open({"--image", "base", "--cache", "c:a/c"});
    in_box("mv a b; ln -s b/c alias; ln -s /workspace b/c/out");
    for (const char* put : {"token:alias/x", "token:b/c/d/y", "token:b/c/out/z"})
      EXPECT_EQ(on_box({"put", put}).status, 0);
  };
  open_and_put();
  in_box("echo public >alias/x");
  EXPECT_THAT(close()["/warnings/0"], HasSubstr("the job has rewritten or moved its input x there"));

  open_and_put();
  EXPECT_EQ(in_box("cat alias/x alias/d/y z").out, "secret\nsecret\nsecret\n");
  EXPECT_EQ(close()["/warnings"], "[]");
  EXPECT_EQ(on("base", "ls /c", {"--cache", "c:/c"}).out(), "out\n");
}

TEST_P(Publishing, WhatIsPutIntoACacheIsNotStored) {
  write("token", "secret\n");
  serve();
  open_with_cache();
  EXPECT_EQ(on_box({"put", "token:/c/token"}).status, 0);
  EXPECT_EQ(in_box("cat /c/token; touch /c/own").out, "secret\n");
  EXPECT_EQ(close()["/warnings"], "[]");
  EXPECT_EQ(on("base", "ls /c", {"--cache", "c:/c"}).out(), "own\n");
}

TEST_P(Publishing, DrainStoresTheCachesAndNamesTheImageThatItDoesNot) {
  serve();
  open_with_cache({"--save", "ready"});
  in_box("echo 1 >/c/f");
  server().signal(SIGTERM);
  EXPECT_TRUE(eventually([&] { return server_group().processes().empty(); }));
  stop(true);
  EXPECT_EQ(on("base", "cat /c/f", {"--cache", "c:/c"}).out(), "1\n");
  const Document result(stored({"show", box}).out);
  EXPECT_EQ(result["/verdict"] + result["/warnings"],
            R"(cancelled["'ready' was not saved, since the job did not exit 0"])");
}

TEST_P(Publishing, CloseThatGivesAnotherNameSaysSo) {
  serve();
  open({"--image", "base", "--save", "first"});
  EXPECT_THAT(on_box({"close", "--save", "second"}).err, HasSubstr("'first' was not saved, since close gave another"));
  EXPECT_EQ(names("image"), "base second");
}

TEST_P(Publishing, SandboxThatIsGivenUpNamesItsCache) {
  serve();
  open_with_cache();
  in_box("echo 1 >/c/f");
  EXPECT_EQ(Document(client({"cancel", box, "--json"}).out)["/warnings/0"],
            "the cache 'c' stays as it was: it ended as cancelled");
}

TEST_P(Publishing, WhatAJobWritesToAWorkspaceThatIsAnOverlayIsSaved) {
  write("source/untouched", "1\n");
  write("source/changed", "1\n");
  write("source/gone", "");
  const Document result = on("base", "rm gone; echo 2 | tee -a changed new /opt/x/new",
                             {"--overlay", "source:/workspace", "--overlay", "source:/opt/x", "--save", "built"});
  EXPECT_EQ(result["/warnings"],
            R"(["'/workspace' is an overlay, so only what the job wrote there is in the image 'built'",)"
            R"("'/opt/x' is an overlay, so its files are not in the image 'built'"])")
      << result;
  EXPECT_EQ(on("built", "grep -r . * | sort; ls").out(), "changed:1\nchanged:2\nnew:2\nchanged\nnew\n");
}

TEST_P(Publishing, GrantThatIsTakenBackStoresNothing) {
  const std::string all = "images = ['*']\ncaches = ['c']\nsave = ['ready']";
  serve({"--policy", policy(all)});
  for (const char* rest : {"images = ['*']\ncaches = ['c']", "images = ['*']\nsave = ['ready']"}) {
    reload(all);
    open_with_cache({"--save", "ready"});
    in_box("echo 1 >/c/f");
    reload(rest);
    EXPECT_THAT(on_box({"close"}).err, HasSubstr("the policy has taken back"));
    client({"cancel", box});
    EXPECT_EQ(own_names(), "/");
  }

  // A job loses only what was taken back.
  reload(all);
  Process job = start_client({"run", "-i", "--image", "base", "--cache", "c:/c", "--save", "ready", "--", "sh", "-c",
                              "echo started | tee /c/f; cat"});
  ASSERT_EQ(job.read_line(), "started");
  reload("images = ['*']\nsave = ['ready']");
  EXPECT_THAT(job.finish().err, HasSubstr("the cache 'c' stays as it was"));
  EXPECT_EQ(own_names(), "ready/");
}

TEST_P(Publishing, CallerPutsNothingIntoAVerbsCache) {
  write("home/.cache/tools/cc", "");
  serve({"--policy", policy(formatted("verbs = ['build']\ninputs = ['{}']", path("home")), R"([verbs.build]
argv = ["sh", "-c", "cd ~/.cache/tools; ls; touch own"]
caches = [{ name = "tools", to = "~/.cache/tools" }]
accepts = ["inputs"])")});
  const auto build = [&](const std::string& input) {
    return Document(client({"run", "--json", "--verb", "build", "--input", input}).out);
  };
  for (const char* input : {"home/.cache/tools/cc:~/.cache/tools/cc", "home:~", "home/.cache:~/.cache"}) {
    const Document result = build(input);
    EXPECT_EQ(result.ending(), "refused denied") << input;
    EXPECT_THAT(result.message(), HasSubstr("lies in the verb's cache 'tools'"));
  }
  EXPECT_EQ(build("home").out(), "");
  EXPECT_EQ(build("home/.cache/tools/cc:~/.cache/cc").out(), "own\n");
}

TEST_P(Publishing, DigestReachesOnlyAnImageThatHasAGrantedName) {
  const std::string secret = make_layout("private", {busybox_layer, "file 644 secret x"});
  const std::string hidden = add_image("hidden", {"file 644 hidden x"});
  const std::string verb = formatted("[verbs.v]\nargv = ['sh', '-c', ':']\nimage = 'oci:{}:it'", path("private"));
  serve({"--policy", policy("verbs = ['v']\nimages = ['*']", verb)});
  const auto run = [&](const std::string& image) {
    return Document(client({"run", "--json", "--image", image, "--", "sh", "-c", ":"}).out).ending();
  };
  ASSERT_EQ(Document(client({"run", "--json", "--verb", "v"}).out)["/image"], secret);
  EXPECT_EQ(run(secret), "refused denied");
  EXPECT_EQ(run(hidden), "exited 0");

  reload("images = ['s*']");
  EXPECT_EQ(run(hidden), "refused denied");
  reload(formatted("images = ['{}', 's*', '{}']", hidden, path("private")));
  EXPECT_EQ(run(hidden) + ", " + run(secret), "exited 0, exited 0");
}

TEST_P(Publishing, HelpersCountInTheirPrincipalsUsage) {
  serve({"--policy", policy("images = ['*']\nsave = ['*']")});
  const Document result(client({"run", "--json", "--image", "base", "--save", "child", "--", "sh", "-c", ":"}).out);
  const Line line = connect();
  line.call(1, "stats", R"({"usage": true})");
  const double of_job = (std::stod(result["/usage/user_ns"]) + std::stod(result["/usage/system_ns"])) / 1e9;
  EXPECT_GT(std::stod(line.next()["/result/usage/principals/own/cpu_seconds"]), of_job + 1e-6);
}

}  // namespace entomb::test
