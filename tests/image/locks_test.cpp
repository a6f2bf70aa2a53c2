// A process that is stopped while it holds a lock of the state folder. Each test waits out one patience.

#include <sys/file.h>

#include "tests/image/image_test.hpp"

namespace entomb::test {

struct StuckLocks : WithImages<ServerTest> {
  Fd hold(const std::string& name) {
    Fd file = std::move(open_at(AT_FDCWD, path(name), O_RDONLY).value());
    require(::flock(file.get(), LOCK_EX) == 0, "flock");
    return file;
  }
  Process start_job(const std::string& script, Words flags) {
    flags.insert(flags.begin(), {"run", "--json"});
    flags.insert(flags.end(), {"--", "sh", "-c", script});
    return start_client(flags);
  }
};
INSTANTIATE_TEST_SUITE_P(As, StuckLocks, ::testing::Values(ordinary_user), user_name);

TEST_P(StuckLocks, EveryWaitEndsInAnErrorAndAllWorksAgainAfterwards) {
  add_image("base");
  for (const char* state : {"records", "dead"})
    ASSERT_EQ(entomb({"run", "--state", state, "--key", "k", "--", "true"}).status, 0);
  ASSERT_EQ(entomb({"run", "--state", "state", "--collect", "f", "--", "touch", "f"}).status, 0);
  serve({"-j", "4"});
  {
    const std::array held{hold("state/trees/index.db.lock"), hold("state/quarantine/index.db.lock"),
                          hold("records/records.db.lock"), hold("dead/processes.lock")};
    Process collecting = start_job("touch f", {"--collect", "f"});
    Process listing = start({"ps", "--state", "records"});
    Process restarting = start({"run", "--state", "dead", "--key", "other", "--", "true"});
    // One after another, their waits would pass the test's time limit.
    std::list<Process> on_image;
    for (int i = 0; i < 32; ++i) on_image.push_back(start_job("true", {"--image", "base"}));

    for (Process& job : on_image)
      EXPECT_THAT(Document(job.finish().out).message(), HasSubstr("trees/index.db.lock' locked"));
    EXPECT_THAT(Document(collecting.finish().out).message(), HasSubstr("quarantine/index.db.lock' locked"));
    EXPECT_THAT(listing.finish().err, HasSubstr("records.db.lock' locked"));
    EXPECT_THAT(restarting.finish().err, HasSubstr("an earlier Entomb still hold"));
    EXPECT_EQ(client({"run", "--", "echo", "ran"}).out, "ran\n");
  }
  const Document result(start_job("touch f", {"--image", "base", "--collect", "f"}).finish().out);
  EXPECT_EQ(result.ending() + result["/artifacts/0/path"], "exited 0f") << result;
}

TEST_P(StuckLocks, WriterThatWaitsHoldsUpNoReaderAndALockedImageFailsAlone) {
  add_image("locked");
  const std::filesystem::path tree = std::filesystem::directory_iterator(path("state/trees/files"))->path();
  add_image("base", {"file 644 other x"});
  serve({"-j", "4"});
  ASSERT_EQ(client({"run", "--image", "base", "--", "sh", "-c", "true"}).status, 0);

  Fd index = hold("state/trees/index.db.lock");
  Process saving = start_client({"run", "--image", "base", "--save", "next", "--", "sh", "-c", "echo ending"});
  ASSERT_EQ(saving.read_line(), "ending");
  // If these had to wait until the save gave up, it could not succeed below.
  for (int i = 0; i < 3; ++i) EXPECT_EQ(client({"run", "--image", "base", "--", "sh", "-c", "echo ran"}).out, "ran\n");
  index.reset();
  EXPECT_EQ(saving.finish().status, 0);

  const Fd image = hold("state/trees/files/" + tree.filename().string());
  for (int i = 0; i < 32; ++i)
    EXPECT_THAT(Document(start_job("true", {"--image", "locked"}).finish().out).message(),
                HasSubstr("keeps it locked"));
  EXPECT_EQ(Document(start_job("true", {"--image", "next"}).finish().out).ending(), "exited 0");
}

}  // namespace entomb::test
