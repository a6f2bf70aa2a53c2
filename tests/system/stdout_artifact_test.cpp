#include "tests/support/system_test.hpp"

namespace entomb::test {

ORDINARY_USER_SUITE(StdoutArtifact);

TEST_P(StdoutArtifact, IsOutsideTheJobsMemoryAndFeedsAChecker) {
  const Document answer = job("seq 6000000", {"--stdout-artifact", "answer", "--memory", "8MiB"});
  EXPECT_EQ(answer.ending() + " " + answer["/stdout/bytes"] + " " + answer["/artifacts/0/path"], "exited 0 0 answer");
  EXPECT_GT(answer.number("/artifacts/0/size"), 40 << 20);
  const std::string from = R"("stdin": {"artifact": "answer", "job": )" + as_json(answer["/id"]) + "}";
  EXPECT_EQ(batch(request_line("cmp - <(seq 6000000)", from)).at(0).ending(), "exited 0");
}

TEST_P(StdoutArtifact, PastTheLimitTheJobIsStopped) {
  const Words flags{"--stdout-artifact", "answer", "--artifacts", "1000"};
  for (const char* script : {"yes", "head -c 1001 /dev/zero"}) {
    const Document flood = job(script, flags);
    EXPECT_EQ(flood.ending() + flood["/limits_hit"] + flood["/artifacts/0/size"], R"(output_limit["artifacts"]1000)");
  }
  EXPECT_EQ(job("head -c 1000 /dev/zero", flags).ending(), "exited 0");
  EXPECT_EQ(job("true", flags)["/artifacts/0/size"], "0");
}

TEST_P(StdoutArtifact, NoFileOfTheJobTakesItsPlace) {
  const Document result = job("echo printed; echo forged >answer; echo x >other",
                              {"--stdout-artifact", "answer", "--collect", "*", "--adopt-to", "out"});
  EXPECT_EQ(read("out/answer") + read("out/other") + result["/skipped/0/reason"], "printed\nx\nreserved_name");
  for (const char* name : {"a/b", "..", "~"})
    EXPECT_THAT(job("true", {"--stdout-artifact", name}).message(), HasSubstr("must be a file's name"));
  EXPECT_EQ(job("true", {"--stdout-artifact", "a", "--discard", "stdout"}).ending(), "refused invalid_request");
}

}  // namespace entomb::test
