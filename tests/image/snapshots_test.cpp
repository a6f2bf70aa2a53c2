// Snapshots and forks of an open sandbox.

#include "core/text/text.hpp"
#include "tests/image/image_test.hpp"
#include "tests/server/sandbox_test.hpp"

namespace entomb::test {

struct Snapshots : WithImages<SandboxTest> {
  void SetUp() override {
    SandboxTest::SetUp();
    add_image("base", {"file 644 old x"});
  }
  Finished in(const std::string& id, const std::string& script) {
    return client({"exec", id, "--", "sh", "-c", script});
  }
  std::string fork(const std::string& id) {
    const Finished forked = client({"fork", id}, caller);
    EXPECT_EQ(forked.err, "");
    return std::string(trim(forked.out));
  }
};
INSTANTIATE_TEST_SUITE_P(As, Snapshots, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(Snapshots, HoldTheFilesOfOneInstantAndTheSandboxGoesOn) {
  serve();
  open({"--image", "base", "--user", "root"});
  // At any instant `a` has as many lines as `z`, or one more. Much lies between the two.
  in(box, "mkdir m; cd m; touch $(seq 2000); cd ..; touch a z; while :; do echo >>a; echo >>z; done &");
  const std::string count = "echo $(($(wc -l <a) - $(wc -l <z)))";
  for (int i = 0; i < 3; ++i) {
    ASSERT_EQ(on_box({"snapshot", "now"}).err, "");
    EXPECT_THAT(on("now", count).out(), ::testing::AnyOf("0\n", "1\n"));
  }
  EXPECT_EQ(in(box, "n=$(wc -l <a); until [ $(wc -l <a) -gt $n ]; do :; done; echo goes on").out, "goes on\n");
}

TEST_P(Snapshots, LeaveAProcessStoppedThatWasStopped) {
  serve();
  open({"--image", "base"});
  in(box, "sleep 999 & echo $! >pid; kill -STOP $!; until grep -q stopped /proc/$!/status; do :; done");
  ASSERT_EQ(on_box({"snapshot", "now"}).err, "");
  EXPECT_EQ(in(box, "grep -c stopped /proc/$(cat pid)/status").out, "1\n");
}

TEST_P(Snapshots, NeedNoImage) {
  serve();
  open();
  exec("echo 1 | tee f /tmp/f ~/f");
  ASSERT_EQ(on_box({"snapshot", "plain"}).err, "");
  const std::string look = "cat f /tmp/f ~/f; python3 -c 'print(2)'";
  EXPECT_EQ(on("plain", look).out(), "1\n1\n1\n2\n");
  EXPECT_EQ(in(fork(box), look).out, "1\n1\n1\n2\n");
  EXPECT_THAT(stored({"image", "export", "plain", "oci:out"}).err, HasSubstr("no root of its own"));
}

TEST_P(Snapshots, ForksHaveTheFilesAndSettingsButNoProcessesAndNothingOfEachOther) {
  write("given", "input\n");
  serve();
  for (const Words& storage : {Words{}, Words{"--disk", "8MiB"}}) {
    Words flags{"--image", "base", "--user", "root", "--env", "A=set", "--input", "given", "--cache", "c:/c"};
    flags.insert(flags.end(), storage.begin(), storage.end());
    open(flags);
    in(box, "rm /old; echo changed | tee given /c/f /etc/f; chown 5 /etc/f; sleep 999 &");
    const std::string first = fork(box);
    const std::string second = fork(box);
    in(first, "echo first | tee -a /etc/f /c/f");
    const std::string third = fork(first);
    const std::string look = "echo $A $(cat given /etc/f /c/f; stat -c %u /etc/f; ls /old; ps | grep -c 'slee[p]')";
    EXPECT_EQ(close()["/warnings"], "[]");
    EXPECT_EQ(in(second, look).out, "set changed changed changed 5 0\n");
    EXPECT_EQ(client({"close", first}).status, 0);
    EXPECT_EQ(in(third, look).out, "set changed changed first changed first 5 0\n");
    EXPECT_EQ(client({"close", second}).status + client({"close", third, "--save", "kept"}).status, 0);
    EXPECT_EQ(on("kept", "cat /etc/f /c/f", {"--cache", "c:/c"}).out(), "changed\nfirst\nchanged\n");
    EXPECT_EQ(client({"image", "rm", "kept"}).status + client({"cache", "rm", "c"}).status, 0);
    EXPECT_TRUE(eventually([&] { return count_layers() == 2 && count_drafts() == 0; }));
  }
}

TEST_P(Snapshots, SaveThatFailsLeavesTheSandboxOpen) {
  serve({"--image-store", "4MiB"});
  open({"--image", "base"});
  in(box, "head -c 3000000 /dev/zero >large; echo work >small");
  EXPECT_THAT(on_box({"snapshot", "saved"}).err, HasSubstr("no room"));
  EXPECT_THAT(on_box({"close", "--save", "saved"}).err, HasSubstr("no room"));
  EXPECT_EQ(in(box, "rm large").status, 0);
  EXPECT_EQ(on_box({"close", "--save", "saved"}).status, 0);
  EXPECT_EQ(on("saved", "cat *").out(), "work\n");
}

TEST_P(Snapshots, TakeTheirGrantsAndReachNoOtherPrincipalsSandbox) {
  serve({"--policy", write("policy.toml", R"([principals.own]
uid = 43230
argv = true
images = ["*"]
save = ["own-*"]
max_open = 2
[principals.other]
uid = 43231
argv = true
save = ["*"]
max_open = 9
)")});
  caller = 43230;
  open({"--image", "base"});
  EXPECT_THAT(on_box({"snapshot", "base"}).err, HasSubstr("save"));
  EXPECT_EQ(on_box({"snapshot", "own-1"}).status, 0);
  fork(box);
  EXPECT_THAT(on_box({"fork"}).err, HasSubstr("max_open"));
  EXPECT_THAT(client({"snapshot", box, "stolen"}, 43231).err, HasSubstr("no "));
  EXPECT_EQ(client({"fork", box}, 43231).out, "");
  EXPECT_EQ(names("image", {"--as", "own"}) + "/" + names("image", {"--as", "other"}), "own-1/");
}

TEST_P(Snapshots, ForksFoldersKeepTheirOwners) {
  serve();
  open({"--image", "base", "--user", "5", "--cache", "c:/c", "--cache", "d:/d"});
  ASSERT_EQ(on_box({"exec", "--user", "root", "--", "sh", "-c", "chown 0 . /c; chmod 700 /c; touch /c/f; chown 6:7 /d"})
                .status,
            0);
  EXPECT_EQ(in(fork(fork(box)), "stat -c '%u:%g %a' . /c /d").out, "0:0 755\n0:0 700\n6:7 755\n");
}

TEST_P(Snapshots, ForkLosesAGrantWithItsOrigin) {
  const std::string policy = formatted("[principals.own]\nuid = {}\nargv = true\nmax_open = 9\n", user());
  serve({"--policy", write("policy.toml", policy + formatted("inputs = ['{}']", write("token", "secret")))});
  const std::string copy = fork(fork(open({"--input", "token"})));
  EXPECT_EQ(in(copy, "cat token").out, "secret");
  write("policy.toml", policy);
  server().signal(SIGHUP);
  await_log("reloaded");
  EXPECT_THAT(in(copy, "cat token").err, HasSubstr("the policy has taken back"));
}

TEST_P(Snapshots, ForkOfACheckoutGivesItsWholeDiff) {
  ASSERT_EQ(outside("git init -q repo; cd repo; echo old | tee a b c; git add .; git -c user.name=a -c "
                    "user.email=a@b.c commit -qm one")
                .status,
            0);
  serve();
  for (const char* repo : {R"({"repo": {"url": "repo"}})", R"({"repo": {"url": "repo", "overlay": true}})"}) {
    open({"--request", write("request.json", repo), "--diff"});
    in(box, "rm a");
    const std::string copy = fork(box);
    EXPECT_EQ(in(copy, "echo new >b; git status --short; cat c").out, " D a\n M b\nold\n");
    EXPECT_EQ(client({"close", copy}).status + client({"adopt", copy, "--to", copy}).status, 0);
    EXPECT_THAT(read(copy + "/changes.patch"), AllOf(HasSubstr("deleted file"), HasSubstr("+new")));
  }
}

}  // namespace entomb::test
