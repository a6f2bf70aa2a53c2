#include <gmock/gmock.h>
#include <sys/file.h>

#include <filesystem>

#include "core/base/files.hpp"
#include "core/job/result_json.hpp"
#include "core/store/records.hpp"
#include "ring/server/result_holds.hpp"

namespace entomb {
namespace {

TEST(SplitResult, JoinsUpToTheResultsJsonWhereverItIsCut) {
  std::string text;
  while (text.size() < 300'000) text += std::string("\0\"€\xc2\x85 é𝄞", 14);
  for (const std::string& output : {std::string(), std::string("\xff"), text, "a" + text, text + "\xff"}) {
    JobResult result{.labels = {{"state", "quarantined"}}, .out = {output, output.size() + 7, 1}, .err = {"e", 1}};
    result.artifacts.resize(output.size() / 200, {.path = R"("state":"quarantined")", .state = ArtifactState::adopted});
    const SplitResult split(result);
    EXPECT_EQ(split.whole_json(ArtifactState::adopted), json_text(to_json(result)));
    for (const ResultPart& part : split.parts()) EXPECT_LE(part.bytes.size(), ResultPart::usual_size);
  }
}

TEST(ResultHolds, HoldBackOnlyThePrincipalThatIsOwedTooMuch) {
  std::vector<std::string> changes;
  ResultHolds holds(
      [&](const std::string& principal, bool held) { changes.push_back((held ? "+" : "-") + principal); });
  const auto job = [](const char* id) { return JobRecord{.id = id, .principal = "a", .result_bytes = 600 << 20}; };
  std::vector<ResultHolds::Hold> held{holds.until_sent(job("1")), holds.until_sent(job("1"))};
  EXPECT_THAT(changes, ::testing::IsEmpty());
  held.push_back(holds.until_sent(job("2")));
  held.push_back(holds.until_recorded("b", 100 << 20));
  EXPECT_TRUE(holds.is_owed("1"));
  held.clear();
  EXPECT_THAT(changes, ::testing::UnorderedElementsAre("+a", "+b", "-a", "-b"));
  EXPECT_FALSE(holds.is_owed("1"));
}

struct Stored : ::testing::Test {
  Stored() { require(::mkdtemp(folder.data()) != nullptr, "mkdtemp"); }
  ~Stored() override { std::filesystem::remove_all(folder); }

  static void add_job(Records& records, const std::string& principal, const std::string& id) {
    const auto result = std::make_shared<const SplitResult>(JobResult{.out = {std::string(100'000, 'x'), 100'000}});
    const JobRecord job{.id = id,
                        .principal = principal,
                        .result_bytes = result->bytes(),
                        .result_parts = result->parts().size(),
                        .result = result};
    ASSERT_TRUE(records.claim(job, "{}") && records.store_parts(job, 0, job.result_parts) && records.finish(job));
  }

  std::string folder = "/tmp/entomb-test-XXXXXX";
};

TEST_F(Stored, ResultsOfThePrincipalThatHoldsMostExpireFirstUnlessOwed) {
  Records records = std::move(Records::open(folder).value());
  add_job(records, "modest", "old");
  for (const char* id : {"owed", "1", "2", "3", "newest"}) add_job(records, "greedy", id);
  const auto kept = [&](const char* principal) {
    std::string ids;
    const auto jobs = records.list({.principal = principal, .newest = 100}).value();
    for (const JobRecord& job : jobs) ids += job.id + " ";
    return ids;
  };
  const auto is_owed = [](const std::string& id) { return id == "owed"; };
  ASSERT_FALSE(records.shrink_results(Size{350'000}, is_owed).value());
  EXPECT_EQ(kept("modest") + kept("greedy"), "old owed newest ");
  while (records.expire({}, is_owed).value()) {
  }
  EXPECT_EQ(kept("modest") + kept("greedy"), "owed ");
}

TEST_F(Stored, ResultThatWasHalfWrittenAtACrashIsLostWhole) {
  Records records = std::move(Records::open(folder).value());
  const JobRecord job{.id = "j",
                      .result = std::make_shared<const SplitResult>(JobResult{.out = {std::string(99'999, 'x')}})};
  ASSERT_TRUE(records.claim(job, "lost") && records.store_parts(job, 1, 3) && records.recover());
  std::string json;
  EXPECT_EQ(records.read_result(*records.find("", "j").value(), 0, json).value(), 1U);
  EXPECT_EQ(json, "lost");
}

TEST_F(Stored, SearchOfTheTrailReadsABoundedStretch) {
  Records records = std::move(Records::open(folder).value());
  ASSERT_TRUE(records.transaction([&]() -> Result<> {
    for (int64_t i = 1; i <= 5000; ++i)
      ENTOMB_TRY(records.note({.principal = i < 5000 ? "a" : "b", .job = std::to_string(i), .time_ns = i}));
    return success();
  }));
  for (const AuditFilter& indexed : {AuditFilter{.job = "5000"}, AuditFilter{.principal = "b"}}) {
    const auto stretch = records.audit(indexed).value();
    EXPECT_EQ(stretch.events.size(), 1U);
    EXPECT_EQ(stretch.go_on_after, std::nullopt);
  }
  EXPECT_THAT(records.audit({.principal = "a", .job = "5000"}).value().events, ::testing::IsEmpty());
  EXPECT_EQ(records.audit({.since_ns = 5000}).value().go_on_after, 2000);
  EXPECT_EQ(records.audit({.since_ns = 5000, .after = 4000}).value().events.size(), 1U);
}

// SQLite checkpoints inside a commit, so this is what keeps a checkpoint from racing another connection's write.
TEST_F(Stored, EveryWriteHoldsTheLockFile) {
  const std::array migrations{"CREATE TABLE t (x)"};
  const auto database = std::move(Database::open(folder + "/db", migrations).value());
  const auto is_locked = [&] {
    return ::flock(open_at(AT_FDCWD, folder + "/db.lock", O_RDONLY).value().get(), LOCK_EX | LOCK_NB) < 0;
  };
  std::vector<bool> seen;
  for (const char* sql : {"INSERT INTO t VALUES (1) RETURNING x", "SELECT x FROM t"}) {
    ASSERT_TRUE(database->run(sql, {}, [&](const Database::Row&) { seen.push_back(is_locked()); }));
  }
  EXPECT_THAT(seen, ::testing::ElementsAre(true, false));
}

}  // namespace
}  // namespace entomb
