// Jobs that keep their files on disk, by limits.disk.

#include <sys/mount.h>

#include "tests/image/image_test.hpp"

namespace entomb::test {

struct Disks : WithImages<ServerTest> {
  Document on_disk(const std::string& size, const std::string& script, Words flags = {}) {
    flags.insert(flags.end(), {"--state", "state", "--disk", size});
    return job(script, std::move(flags));
  }
};
INSTANTIATE_TEST_SUITE_P(As, Disks, ::testing::Values(ordinary_user), user_name);

TEST_P(Disks, HoldMoreThanTheJobsMemoryWithNoWaiver) {
  const Document result =
      on_disk("128MiB", "head -c 48M /dev/zero | tee f >/tmp/f; du -cm f /tmp/f | tail -1; echo 1 >out",
              {"--memory", "32MiB", "--collect", "out"});
  EXPECT_THAT(result.out(), ::testing::MatchesRegex("9[67]\ttotal\n")) << result;
  EXPECT_EQ(result.ending() + result["/waived"] + result["/artifacts/0/path"], "exited 0[]out");
  EXPECT_EQ(count_drafts(), 0);
}

TEST_P(Disks, JobThatPassesItsLimitIsStoppedHoweverItHidesItsFiles) {
  for (const char* script : {"head -c 9M /dev/zero >f", "head -c 9M /dev/zero >/dev/shm/f; sleep 200",
                             "mkdir d; exec >d/f; chmod 0 d; head -c 9M /dev/zero; sleep 200",
                             "exec >f; rm f; head -c 9M /dev/zero; sleep 200"}) {
    const Document result = on_disk("8MiB", script);
    EXPECT_EQ(result.ending() + result["/limits_hit"], R"(disk_limit["disk"])") << script << result;
  }
  EXPECT_EQ(on_disk("8MiB", "touch {1..200}; sleep 200", {"--files", "100"})["/limits_hit"], R"(["disk","files"])");
  EXPECT_EQ(on_disk("8MiB", "truncate -s 9G sparse; ! fallocate -l 9G f").ending(), "exited 0");
  EXPECT_EQ(count_drafts(), 0);
}

TEST_P(Disks, NoSetOfJobsFillsTheFileSystem) {
  std::filesystem::create_directory(path("state"));
  const Launch small_disk{.prepare = [] {
    mount_privately("tmpfs", "state", "tmpfs", 0, formatted("size=200m,mode=700,uid={}", user()).c_str());
  }};
  // Slowly enough for a floor of only 10 MiB.
  const std::string writer = request_line("while head -c 256K /dev/zero >>f; do sleep 0.005; done");
  const Words flags{"--state", "state", "--disk", "1GiB", "-j", "3"};
  for (const Document& result : batch(writer + writer, flags, small_disk))
    EXPECT_EQ(result.ending() + result.err(), "lost store_full") << result;
}

TEST_P(Disks, CrashLeavesNothingThere) {
  add_image("base");
  serve();
  Process job = start_client({"run", "--image", "base", "--user", "root", "--disk", "8MiB", "--", "sh", "-c",
                              "mkdir d; touch d/f; chown -R 5 d; chmod 0 d; echo written; sleep 999"});
  ASSERT_EQ(job.read_line(), "written");
  EXPECT_EQ(count_drafts(), 1);
  server().signal(SIGKILL);
  server().finish();
  job.finish();
  serve();
  EXPECT_TRUE(eventually([&] { return count_drafts() == 0; }));
}

}  // namespace entomb::test
