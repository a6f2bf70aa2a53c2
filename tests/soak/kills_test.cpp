#include <random>
#include <thread>

#include "core/base/format.hpp"
#include "tests/server/server_test.hpp"
#include "tests/support/scale.hpp"

namespace entomb::test {

// Each job leaves a daemon, and tells the test that it ran through a FIFO, which no crash of Entomb's can take back.
struct Kills : ServerTest {
  static constexpr int jobs_in_round = 8;

  void SetUp() override {
    ServerTest::SetUp();
    write("witness/.keep", "");
    ASSERT_EQ(::mkfifo(path("witness/fifo").c_str(), 0), 0);
    ASSERT_EQ(::chmod(path("witness/fifo").c_str(), 0666), 0);
    fifo_.reset(::open(path("witness/fifo").c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
    serve({"-j", "4"});
    group_ = &cgroup();
  }

  std::string params(int key) {
    const std::string script =
        formatted("echo {0} >/witness/fifo; setsid sleep 999 & sleep .00{0}; seq 1000 >g; echo {0} | tee f", key);
    const std::string request = request_line(
        script, formatted(R"("key": "{}", "collect": ["f", "g"], "mounts": [{{"from": "{}", "to": "/witness"}}])", key,
                          path("witness")));
    return formatted(R"({{"detach": true, "request": {}}})", request.substr(0, request.size() - 1));
  }

  // On a slow host, all the planned kills can come before a job has started. More rounds then follow, with later kills.
  bool another_round(uint64_t planned) {
    if (HasFailure()) return false;
    if (++rounds_ <= planned) return true;
    latest_kill_us_ += 20'000;
    return endings_.size() < 2 && rounds_ <= planned + 100;
  }

  // Returns the ids that the server gave before `kill` struck, by key.
  std::map<int, std::string> submit_and_kill(const std::function<void()>& kill) {
    const Line line = connect();
    for (int i = 1; i <= jobs_in_round; ++i) line.call(keys_ + i, "submit", params(keys_ + i));
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % (random_() % 2 == 0 ? 5'000 : latest_kill_us_)));
    kill();
    std::map<int, std::string> acknowledged;
    for (std::string text; acknowledged.size() < jobs_in_round && (text = line.next_text()).ends_with('}');) {
      const Document answer(text);
      acknowledged[static_cast<int>(answer.number("/id"))] = answer["/result/id"];
    }
    return acknowledged;
  }

  // As a client would after a crash, asks for every job again.
  void settle(const std::map<int, std::string>& acknowledged, const std::string& loss) {
    const Line line = connect();
    for (int i = 1; i <= jobs_in_round; ++i) line.call(keys_ + i, "run", params(keys_ + i));
    std::map<int, Document> results;
    while (results.size() < jobs_in_round) {
      const Document answer = line.next();
      results.emplace(answer.number("/id"), Document(answer["/result"]));
    }
    EXPECT_THAT(group_->named("sleep"), IsEmpty());
    for (std::string key; !(key = line_from(fifo_)).empty();)
      EXPECT_TRUE(ran_.insert(std::stoi(key)).second) << key << " ran twice";
    for (const auto& [key, result] : results) {
      EXPECT_TRUE(!acknowledged.contains(key) || acknowledged.at(key) == result["/id"]) << result;
      ++endings_[result.ending()];
      if (result.ending() == loss) continue;
      EXPECT_EQ(result.ending() + " " + result.out() + result["/artifacts/0/path"], formatted("exited 0 {}\nf", key))
          << result;
      EXPECT_TRUE(ran_.contains(key));
    }
    keys_ += jobs_in_round;
  }

  void TearDown() override {
    EXPECT_THAT(endings_, SizeIs(2)) << "the kills must hit some jobs, and miss some";
    for (const auto& [ending, count] : endings_) std::cout << ending << ": " << count << "\n";
    ServerTest::TearDown();
  }

  Fd fifo_;
  TestCgroup* group_ = nullptr;
  std::mt19937_64 random_{first_seed()};
  uint64_t rounds_ = 0;
  uint64_t latest_kill_us_ = 60'000;
  int keys_ = 0;
  std::set<int> ran_;
  std::map<std::string, size_t> endings_;
};
INSTANTIATE_TEST_SUITE_P(As, Kills, ::testing::Values(ordinary_user), user_name);

TEST_P(Kills, OfTheServerLoseNoAcknowledgedJobAndRunNoneTwice) {
  while (another_round(scaled(20, 200))) {
    const auto acknowledged = submit_and_kill([&] {
      server().signal(SIGKILL);
      server().finish();
    });
    serve({"-j", "4"});
    EXPECT_THAT(group_->named("sleep"), IsEmpty());
    settle(acknowledged, "lost supervisor_lost");
  }
}

TEST_P(Kills, OfInitsLoseOnlyTheirOwnJobs) {
  while (another_round(scaled(10, 200))) {
    const auto acknowledged = submit_and_kill([&] {
      for (const pid_t init : group_->named("entomb-init")) {
        if (random_() % 2 == 0) ::kill(init, SIGKILL);
      }
    });
    EXPECT_THAT(acknowledged, SizeIs(jobs_in_round));
    settle(acknowledged, "lost sandbox_lost");
  }
}

TEST_P(Kills, OfTheLauncherLoseOnlyTheJobsThatDiedWithIt) {
  while (another_round(scaled(20, 200))) {
    const auto acknowledged = submit_and_kill([&] {
      // A new sandbox has the launcher's name for a moment, and is as good a victim.
      for (const pid_t launcher : group_->named("entomb-launcher")) ::kill(launcher, SIGKILL);
    });
    EXPECT_THAT(acknowledged, SizeIs(jobs_in_round));
    settle(acknowledged, "lost sandbox_lost");
  }
}

}  // namespace entomb::test
