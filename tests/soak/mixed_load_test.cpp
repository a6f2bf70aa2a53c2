#include <cstring>
#include <random>

#include "core/base/format.hpp"
#include "tests/server/server_test.hpp"
#include "tests/support/scale.hpp"

namespace entomb::test {
namespace {

struct Trouble {
  const char* script;
  const char* fields;
  const char* ending;
  const char* limits_hit;
  double weight;
};

constexpr Trouble troubles[] = {
    {"printf ok", "", "exited 0", "[]", 40},
    {"exit 137", "", "exited 137", "[]", 5},
    {"kill -9 $$", "", "signaled SIGKILL", "[]", 5},
    {"read -r line; printf %s $line", R"("stdin": {"text": "ok\n"})", "exited 0", "[]", 5},
    {"setsid sleep 999 & printf ok", "", "exited 0", "[]", 10},
    {"printf ok | tee f", R"("collect": ["f"])", "exited 0", "[]", 2},
    {"exec sleep 999", R"("limits": {"wall": "10ms"})", "wall_limit", R"(["wall"])", 5},
    {"trap '' TERM; exec sleep 999", R"("limits": {"wall": "20ms", "grace": "10ms"})", "wall_limit", R"(["wall"])", 3},
    {"while :; do :; done", R"("limits": {"cpu": "10ms"})", "cpu_limit", R"(["cpu"])", 3},
    {"exec tail /dev/zero", R"("limits": {"memory": "8MiB"})", "memory_limit", R"(["memory"])", 5},
    {"exec yes", R"("limits": {"output": "16KiB", "on_output_limit": "kill"})", "output_limit", R"(["output"])", 5},
    {"exec head -c 4M /dev/zero", R"("limits": {"output": "1KiB"})", "exited 0", R"(["output"])", 3},
    {"exec cat /dev/zero >f", R"("limits": {"workspace": "1MiB"})", "exited 1", R"(["workspace"])", 5},
    // The shell ends at the first complaint of a fork that failed, and the bomb with it.
    {"b() { b | b & }; read -r < <(b 2>&1); exit 5", R"("limits": {"pids": 24})", "exited 5", R"(["pids"])", 2},
};

}  // namespace

struct MixedLoad : ServerTest {
  // What the server holds while idle, beyond its ready sandboxes and the bounded stock of parts for more.
  struct Level {
    int64_t fds;
    int64_t processes;
    int64_t cgroups;
    bool operator==(const Level&) const = default;
    friend std::ostream& operator<<(std::ostream& out, const Level& level) {
      return out << level.fds << " fds, " << level.processes << " processes, " << level.cgroups << " cgroups";
    }
  };

  Level level(const Line& line) {
    line.call(0, "stats");
    const int64_t ready = line.next().number("/result/ready_sandboxes");
    Level level{-2 * ready, std::ssize(group_->processes()) - 2 * ready, -ready};
    std::error_code closed;
    for (const auto& fd : std::filesystem::directory_iterator(formatted("/proc/{}/fd", server().pid()))) {
      const std::string file = std::filesystem::read_symlink(fd, closed);
      pipes_ += file.starts_with("pipe:") ? 1 : 0;
      level.fds += file.starts_with("pipe:") ? 0 : 1;
    }
    // A ready sandbox has two pipes or three; the server's own are its standard streams.
    level.fds += std::max<int64_t>(std::exchange(pipes_, 0) - 3 * ready - 3, 0);
    int64_t in_other_hierarchies = 0;
    for (const std::string& group : group_->job_groups()) {
      if (group.ends_with("/job")) continue;  // Its init's group is counted.
      const bool has_memory = std::filesystem::exists(group + "/memory.stat");
      (has_memory ? level.cgroups : in_other_hierarchies) += 1;
    }
    level.cgroups += std::max<int64_t>(in_other_hierarchies - 3 * (ready + 1), 0);
    return level;
  }

  int64_t memory_in_kib() {
    const std::string status = read_file(formatted("/proc/{}/status", server().pid())).value();
    return std::stoll(status.substr(status.find("RssAnon:") + 8));
  }

  void run_jobs(const Line& line, uint64_t count) {
    std::vector<double> weights;
    for (const Trouble& trouble : troubles) weights.push_back(trouble.weight);
    std::discrete_distribution<size_t> pick(weights.begin(), weights.end());
    std::map<int64_t, std::pair<const Trouble*, bool>> running;  // With whether it was cancelled.
    for (int64_t cancels = 0; (count > 0 || !running.empty() || cancels > 0) && !HasFailure();) {
      for (; count > 0 && running.size() < 24; --count) {
        const Trouble& trouble = troubles[pick(random_)];
        running[++calls_] = {&trouble, false};
        const std::string request =
            request_line(trouble.script,
                         formatted(R"("key": "{}"{}{})", calls_, *trouble.fields != '\0' ? ", " : "", trouble.fields));
        line.call(static_cast<int>(calls_), "run",
                  formatted(R"({{"request": {}}})", request.substr(0, request.size() - 1)));
      }
      if (!running.empty() && random_() % 10 == 0) {
        auto& [key, job] = *std::next(running.begin(), static_cast<std::ptrdiff_t>(random_() % running.size()));
        job.second = true;
        line.call(-1, "cancel", formatted(R"({{"key": "{}"}})", key));
        ++cancels;
      }
      const Document answer = line.next();
      if (answer.number("/id") < 0) {
        --cancels;
        continue;
      }
      const auto [trouble, cancelled] = running.extract(answer.number("/id")).mapped();
      judge(Document(answer["/result"]), *trouble, cancelled);
    }
  }

  void judge(const Document& result, const Trouble& trouble, bool cancelled) {
    ++verdicts_[result["/verdict"]];
    if (cancelled && result.ending() == "cancelled") return;
    EXPECT_EQ(result.ending() + " " + result["/limits_hit"], formatted("{} {}", trouble.ending, trouble.limits_hit))
        << trouble.script << result;
    EXPECT_TRUE(std::strstr(trouble.script, "printf") == nullptr || result.out() == "ok") << result;
  }

  TestCgroup* group_ = nullptr;
  std::mt19937_64 random_{first_seed()};
  int64_t calls_ = 0;
  int64_t pipes_ = 0;
  std::map<std::string, size_t> verdicts_;
};
INSTANTIATE_TEST_SUITE_P(As, MixedLoad, ::testing::Values(ordinary_user), user_name);

TEST_P(MixedLoad, EveryVerdictIsRightAndAllReturnsToItsLevel) {
  serve({"-j", "16"});
  group_ = &cgroup();
  const Line line = connect();
  // The first jobs open the store and start the threads.
  line.call(0, "run", R"({"request": {"argv": ["touch", "f"], "collect": ["f"]}})");
  ASSERT_EQ(line.next()["/result/exit_code"], "0");
  Level before{};
  ASSERT_TRUE(eventually([&] {
    return (before = level(line)).processes == 3 && before.cgroups == 1 && before == level(line);
  })) << before;

  run_jobs(line, scaled(300, 5'000));
  const int64_t warm = memory_in_kib();
  run_jobs(line, scaled(1'200, 95'000));
  EXPECT_TRUE(eventually([&] { return level(line) == before; })) << level(line) << ", and before: " << before;
#ifndef ENTOMB_SANITIZE  // ASan holds on to freed memory, and finds leaks itself.
  EXPECT_LT(memory_in_kib(), warm + 8192);
#endif
  EXPECT_EQ(verdicts_.size(), 7U);
  std::cout << "memory: " << warm << " KiB when warm, " << memory_in_kib() << " KiB at the end\n";
  for (const auto& [verdict, count] : verdicts_) std::cout << verdict << ": " << count << "\n";
}

}  // namespace entomb::test
