#include <csignal>

#include "tests/support/system_test.hpp"

namespace entomb::test {

SYSTEM_SUITE(Overlays);

TEST_P(Overlays, AreWritablePrivateAndCollectable) {
  write("cache/sub/old", "old\n", 0600);
  write("cache/gone", "");
  const std::string line =
      request_line("cd target; cat sub/old; echo new >>sub/old; rm gone; touch made; ls | xargs",
                   R"("overlays": [{"from": "cache", "to": "target"}], "collect": ["target/made"])");
  for (const Document& result : batch(line + line + line, {"-j", "1"})) {
    EXPECT_EQ(result.out(), "old\nmade sub\n") << result;
    EXPECT_EQ(result["/artifacts/0/path"], "target/made");
  }
  EXPECT_EQ(outside("cat cache/sub/old; ls cache | xargs").out, "old\ngone sub\n");
}

TEST_P(Overlays, WritesCountAgainstTheWorkspace) {
  write("cache/f", "");
  EXPECT_THAT(job("head -c 2M /dev/zero >/opt/c/f", {"--overlay", "cache:/opt/c", "--workspace", "1M"}).err(),
              HasSubstr("No space left"));
  EXPECT_THAT(job("true", {"--overlay", "cache/f"}).message(), HasSubstr("not a folder"));
}

TEST_P(Overlays, KeepAMakeBuildWarm) {
  write("p/Makefile", "all: a.out b.out\n%.out: %.in\n\tcp $< $@\n");
  ASSERT_EQ(outside("cd p; touch -d yesterday a.in b.in; make; touch -d '1 hour ago' *.out; touch b.in").status, 0);
  EXPECT_EQ(job("make", {"--overlay", "p:."}).out(), "cp b.in b.out\n");
}

struct ScratchFolders : SystemTest {
  Words on_disk(Words flags = {}) {
    write("disk/other", "");
    flags.insert(flags.end(), {"--scratch", "disk", "--waive", "workspace,files"});
    return flags;
  }
  std::string left() { return outside("ls -A disk").out; }
};
INSTANTIATE_TEST_SUITE_P(As, ScratchFolders, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(ScratchFolders, IsRefusedUnlessItsCapsHoldOrAreWaived) {
  write("disk/other", "");
  const Document refused = job("true", {"--scratch", "disk", "--workspace", "64M"});
  EXPECT_EQ(refused.ending(), "refused control_unavailable");
  EXPECT_THAT(refused.message(), HasSubstr("--waive workspace"));
  EXPECT_EQ(left(), "other\n");
  const Launch small_disk{
      .prepare = [] { mount_privately("tmpfs", "disk", "tmpfs", 0, "size=8m,nr_inodes=1000,mode=777"); }};
  EXPECT_EQ(job("true", {"--scratch", "disk"}, small_disk)["/enforced"], R"(["memory","pids","workspace","files"])");
}

TEST_P(ScratchFolders, HoldsMoreThanTheWorkspaceCapAndIsGoneWithTheResult) {
  Process supervisor = start(on_disk({"batch", "-", "--workspace", "1M"}));
  const std::string mess = "mkdir -p a/b; touch a/b/f; chmod 0 a/b a; ln -s " + path("disk") + " link; " +
                           python("import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')");
  for (const std::string ending : {"0", "1"}) {
    supervisor.write(request_line("head -c 4M /dev/zero >/tmp/big && " + mess + "; chmod 0 .; exit " + ending,
                                  R"("collect": ["a"])"));
    const Document result(supervisor.read_line());
    EXPECT_EQ(result.ending() + result.err() + result["/artifacts/0/path"], "exited " + ending + "a/b/f");
    EXPECT_EQ(result["/waived"], R"(["workspace","files"])");
    EXPECT_EQ(left(), "other\n");
  }
  supervisor.finish();
}

TEST_P(ScratchFolders, IsGoneAfterACancelAndSweptAfterACrash) {
  Process cancelled = start(run_words("touch f; echo up; sleep 999", on_disk()));
  Process killed = start(run_words("touch f; echo up; sleep 999", on_disk()));
  TestCgroup& of_killed = cgroup();
  ASSERT_EQ(cancelled.read_line() + killed.read_line(), "upup");
  EXPECT_EQ(outside("find disk -name f | wc -l").out, "2\n") << "a live job's folder is never swept";
  cancelled.signal(SIGINT);
  cancelled.finish();
  killed.signal(SIGKILL);
  ASSERT_TRUE(eventually([&] { return of_killed.processes().empty(); }));
  EXPECT_EQ(outside("find disk -name f | wc -l").out, "1\n");
  EXPECT_EQ(job("true", on_disk()).ending(), "exited 0");
  EXPECT_EQ(left(), "other\n");
}

}  // namespace entomb::test
