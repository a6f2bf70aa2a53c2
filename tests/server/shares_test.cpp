// One principal, hostile within its grants, leaves the others their share.

#include "tests/server/server_test.hpp"

namespace entomb::test {

struct Shares : ServerTest {
  static constexpr uid_t stranger = 43222;

  // The test acts for both principals. `grants` are more of those of "greedy".
  void serve_with(const std::string& grants, Words flags = {}) {
    const std::string policy =
        "[principals.test]\nuid = 0\nacts_for = ['*']\n[principals.modest]\nargv = true\n"
        "[principals.greedy]\nargv = true\nrepos = ['" +
        path("") + "']\n" + grants;
    flags.insert(flags.end(), {"--policy", write("policy.toml", policy)});
    serve(flags);
  }
  Document run_as(const std::string& principal, const std::string& script, Words flags = {}) {
    flags.insert(flags.end(), {"--json", "--as", principal});
    return Document(client(run_words(script, flags)).out);
  }
  void make_repository() {
    ASSERT_EQ(outside("git init -q src; cd src; head -c 3M /dev/urandom >f; git add f; "
                      "git -c user.name=t -c user.email=t@t commit -qm f")
                  .status,
              0);
  }
};
INSTANTIATE_TEST_SUITE_P(As, Shares, ::testing::Values(root_user), user_name);

TEST_P(Shares, OfTheQuarantine) {
  serve_with("", {"--store-size", "5MiB"});
  const std::string fill = "for f in 1 2 3 4 5; do head -c 1M /dev/urandom >$f; done";
  const Document first = run_as("greedy", fill, {"--collect", "*"});
  EXPECT_EQ(first.ending() + first["/skipped/0/path"], "exited 0 store_full3");
  EXPECT_THAT(first.message(), HasSubstr("max_stored"));
  EXPECT_EQ(run_as("greedy", "touch {1..9000}", {"--collect", "*"}).ending(), "exited 0 store_full");
  EXPECT_EQ(run_as("modest", fill, {"--collect", "[12]"}).ending(), "exited 0");
  EXPECT_EQ(client({"discard", "--as", "greedy", first["/id"]}).status, 0);
  EXPECT_EQ(run_as("greedy", fill, {"--collect", "1"}).ending(), "exited 0");
}

TEST_P(Shares, DiscardingGivesAllOfTheQuarantineBack) {
  serve_with("max_stored = '64KiB'");
  for (int round = 0; round < 4; ++round) {
    const Document result = run_as("greedy", "touch {1..200}", {"--collect", "*"});
    ASSERT_EQ(result.ending(), "exited 0") << round;
    EXPECT_EQ(client({"discard", "--as", "greedy", result["/id"]}).status, 0);
  }
}

TEST_P(Shares, OfTheQuarantineDoNotDependOnWhatOthersHold) {
  serve_with("max_stored = '1MiB'");
  const auto collect = [&](const std::string& principal, const std::string& word) {
    return run_as(principal, "yes " + word + " | head -c 900K >f", {"--collect", "f"});
  };
  const Document first = collect("greedy", "one");
  EXPECT_EQ(collect("modest", "one").ending() + collect("modest", "two").ending(), "exited 0exited 0");
  EXPECT_EQ(collect("greedy", "two").ending(), "exited 0 store_full");
  const Document again = collect("greedy", "one");
  EXPECT_EQ(again.ending(), "exited 0");
  EXPECT_EQ(client({"discard", "--as", "greedy", first["/id"]}).status, 0);
  EXPECT_EQ(collect("greedy", "three").ending(), "exited 0 store_full");
  EXPECT_EQ(client({"discard", "--as", "greedy", again["/id"]}).status, 0);
  EXPECT_EQ(collect("greedy", "three").ending(), "exited 0");
}

TEST_P(Shares, OfTheAuditTrailAcrossRestarts) {
  serve_with("max_events = 6");
  for (int count = 0; count < 2; ++count) EXPECT_EQ(run_as("greedy", "true").ending(), "exited 0");
  EXPECT_EQ(run_as("greedy", "true").ending(), "refused trail_full");
  EXPECT_EQ(run_as("modest", "true").ending(), "exited 0");
  stop();
  serve_with("max_events = 6");
  EXPECT_EQ(run_as("greedy", "true").ending(), "refused trail_full");
  stop();
  serve_with("max_events = 7");
  EXPECT_EQ(run_as("greedy", "true").ending(), "exited 0") << "refusals do not count";
}

TEST_P(Shares, RefusedCallsPastAFewAreOnlyCounted) {
  serve_with("");
  const auto knock = [&](uid_t uid, int times) {
    for (int count = 0; count < times; ++count) {
      require(::seteuid(uid) == 0, "seteuid");
      const Line line(path("sock"));
      require(::seteuid(0) == 0, "seteuid");
      line.call(1, "list", R"({"as": "unlisted"})");
      ASSERT_EQ(line.next()["/error/data/code"], "denied");
    }
  };
  knock(stranger, 300);
  knock(stranger + 1, 200);
  knock(root_user, 230);
  stop();
  serve_with("");
  const auto events = Document::lines(client({"audit", "--json"}).out);
  ASSERT_THAT(events, SizeIs(10 + 200 + 2));
  EXPECT_THAT(events[210]["/detail"], StartsWith("490 more calls by uids that are not let in"));
  EXPECT_THAT(events[211]["/detail"], StartsWith("30 more calls by this uid"));
}

TEST_P(Shares, GitHasLimitsOfItsOwnThatThePolicyCanLower) {
  make_repository();
  const std::string tight = "max = { memory = '16MiB', pids = 3, cores = '0' }\n";
  serve_with(tight);
  EXPECT_EQ(run_as("greedy", "exec nproc", {"--repo", "src"}).out(), "1\n");
  for (const std::string lowered : {"memory = '1MiB'", "wall = '1ms'", "pids = 1, wall = '1s'"}) {
    stop();
    serve_with(tight + "max_git = { " + lowered + " }");
    EXPECT_THAT(run_as("greedy", "true", {"--repo", "src"}).message(),
                HasSubstr("git reached its own " + lowered.substr(0, lowered.find(' ')) + " limit"));
  }
}

TEST_P(Shares, OverlaidCheckoutCountsAgainstTheWorkspaceCeiling) {
  make_repository();
  const Words overlay{"--repo", "src", "--repo-overlay", "--workspace", "1MiB"};
  serve_with("");
  EXPECT_EQ(run_as("greedy", "wc -c <f", overlay).out(), "3145728\n");
  stop();
  serve_with("max.workspace = '1MiB'");
  const Document result = run_as("greedy", "true", overlay);
  EXPECT_EQ(result.ending(), "start_failed repo_failed");
  EXPECT_THAT(result.message(), HasSubstr("limits.workspace"));
}

}  // namespace entomb::test
