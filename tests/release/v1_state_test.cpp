// The state folder of the first release.

#include "core/base/digest.hpp"
#include "tests/release/release.hpp"

namespace entomb::test {

struct ReleasedState : ReleasedStateTest {
  void SetUp() override {
    ReleasedStateTest::SetUp();
    std::filesystem::copy(released_path("v1/state"), path("state"), std::filesystem::copy_options::recursive);
  }

  const std::string keyed_job = Document::lines(released_file("v1/results.jsonl")).at(0)["/id"];
};
INSTANTIATE_TEST_SUITE_P(As, ReleasedState, ::testing::Values(root_user), user_name);

TEST_P(ReleasedState, OpensWhole) {
  for (int opening = 0; opening < 2; ++opening) {
    serve_it();
    expect_records_of("v1");
    stop();
  }
}

// That release kept labels and exit codes only in the results.
TEST_P(ReleasedState, IsListedWithItsLabelsAndExitCodes) {
  const Document failed(entomb({"ps", "--json", "--state", "state", "--failed", "--label", "state=quarantined"}).out);
  EXPECT_EQ(failed["/0/id"] + " " + failed["/0/exit_code"] + " " + failed["/1"], keyed_job + " 3 (absent)");
}

TEST_P(ReleasedState, GivesItsFilesThroughAServer) {
  serve_it();
  EXPECT_EQ(client({"adopt", keyed_job, "--to", "got"}).status, 0);
  EXPECT_EQ(outside(R"(cd got; cat out/a _home/h; test -x out/$'\xff' && cat out/$'\xff')").out,
            "one\nhome\n#!/bin/sh\n");
  const Document adopted = wait(keyed_job);
  EXPECT_EQ(adopted["/artifacts/2/state"] + " " + adopted["/labels/state"], "adopted quarantined");
  EXPECT_EQ(client(run_words("cat a", {"--from-job", keyed_job + ":out/a"})).out, "one\n");
}

TEST_P(ReleasedState, GivesItsFilesWithoutAServer) {
  EXPECT_EQ(entomb({"adopt", keyed_job, "--state", "state", "--to", "got"}).status, 0);
  EXPECT_EQ(read("got/out/a"), "one\n");
  EXPECT_EQ(entomb({"discard", keyed_job, "--state", "state"}).status, 0);
  serve_it();
  EXPECT_EQ(wait(keyed_job)["/artifacts/0/state"], "discarded");
}

// Version 1 kept even a small file in the folder.
TEST_P(ReleasedState, SharesAnOldFileWithANewJobUntilBothAreDiscarded) {
  const std::string id = job("echo one >a", {"--state", "state", "--collect", "a"})["/id"];
  const std::string old_file = path("state/quarantine/sha256/" + digest_of("one\n").substr(7));
  ASSERT_TRUE(std::filesystem::exists(old_file));
  EXPECT_EQ(entomb({"discard", keyed_job, "--state", "state"}).status, 0);
  EXPECT_EQ(job("cat a", {"--state", "state", "--from-job", id + ":a"}).out(), "one\n");
  EXPECT_EQ(entomb({"discard", id, "--state", "state"}).status, 0);
  EXPECT_FALSE(std::filesystem::exists(old_file));
}

TEST_P(ReleasedState, KeyedRequestWithEnvAndStdinFindsItsOldJob) {
  const Words request{"run", "--json", "--request", released_path("v1/keyed_request.json")};
  Words embedded = request;
  embedded.insert(embedded.end(), {"--state", "state"});
  EXPECT_EQ(Document(entomb(embedded).out)["/id"], keyed_job);
  serve_it();
  EXPECT_EQ(Document(client(request).out)["/id"], keyed_job);
  EXPECT_EQ(wait(submit("true", {"--key", "new"})).ending(), "exited 0");
}

}  // namespace entomb::test
