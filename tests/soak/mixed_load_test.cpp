#include <sys/xattr.h>

#include <thread>

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/wire/init.hpp"
#include "tests/image/image_test.hpp"
#include "tests/soak/tenant.hpp"
#include "tests/support/scale.hpp"

namespace entomb::test {

// Two principals do all kinds of usual work, a third is hostile within its grants, and a fourth sees how long it waits.
struct MixedLoad : WithImages<ServerTest> {
  static constexpr uid_t first_uid = 43240;
  static constexpr uid_t hostile_uid = first_uid + 2;
  static constexpr uid_t watcher_uid = first_uid + 3;

  // What the server holds while idle, beyond its ready sandboxes and the bounded stock of parts for more.
  struct Level {
    int64_t fds;
    int64_t processes;
    int64_t cgroups;
    int64_t mounts;  // Of the server and of its launcher.
    int64_t drafts;  // Folders on disk, of jobs and of images that are being stored.
    bool operator==(const Level&) const = default;
    // A warm template holds an fd, and expires once it has had no job for a while.
    [[nodiscard]] bool has_returned_to(Level earlier) const {
      earlier.fds = std::min(earlier.fds, fds);
      return *this == earlier;
    }
    friend std::ostream& operator<<(std::ostream& out, const Level& level) {
      return out << level.fds << " fds, " << level.processes << " processes, " << level.cgroups << " cgroups, "
                 << level.mounts << " mounts, " << level.drafts << " drafts";
    }
  };

  int64_t count_mounts() {
    int64_t mounts = 0;
    for (const pid_t process : {server().pid(), server_group().named("entomb-launcher").at(0)})
      mounts += std::ranges::count(read_file(formatted("/proc/{}/mountinfo", process)).value(), '\n');
    return mounts;
  }

  static bool is_network_socket(const std::string& link) {
    std::array<char, 32> protocol{};
    return ::getxattr(link.c_str(), "system.sockprotoname", protocol.data(), protocol.size() - 1) > 0 &&
           !std::string_view(protocol.data()).starts_with("UNIX");
  }

  Level level(const Line& line) {
    int64_t pipes = 0;
    int64_t sockets = 0;
    line.call(0, "stats");
    const int64_t ready = line.next().number("/result/ready_sandboxes");
    Level level{-2 * ready, std::ssize(server_group().processes()) - 2 * ready, -ready, count_mounts(), count_drafts()};
    std::error_code closed;
    for (const auto& fd : std::filesystem::directory_iterator(formatted("/proc/{}/fd", server().pid()))) {
      const std::string file = std::filesystem::read_symlink(fd, closed);
      (file.starts_with("pipe:") ? pipes : is_network_socket(fd.path()) ? sockets : level.fds) += 1;
    }
    // A ready sandbox has two pipes or three; the server's own are its standard streams.
    level.fds += std::max<int64_t>(pipes - 3 * ready - 3, 0);
    // One that was built with a network holds the sockets of its proxy.
    level.fds += std::max<int64_t>(sockets - int64_t{wire::network_socket_count} * ready, 0);
    int64_t in_other_hierarchies = 0;
    for (const std::string& group : server_group().job_groups()) {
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

  void SetUp() override {
    ServerTest::SetUp();
    add_image("base");
    add_image("layered", {"file 644 top no", "file 644 top ok"});
    std::string policy;
    for (uid_t uid = first_uid; uid <= watcher_uid; ++uid) {
      policy +=
          formatted("[principals.p{0}]\nuid = {0}\n", uid) +
          "argv = true\nroot = true\npartner = true\nmax_open = 64\nwarm = ['*']\nimages = ['*']\ncaches = ['*']\n"
          "save = ['*']\ngroups = ['*']\nvolumes = ['*']\ninputs = ['/usr/games']\nmax = { disk = '1GiB' }\n";
    }
    serve({"-j", "12", "--policy", write("policy.toml", policy)});
    for (uid_t uid = first_uid; uid <= hostile_uid; ++uid) {
      const auto work = uid == hostile_uid ? std::span<const Trouble>(hostile_work) : usual_work;
      tenants.emplace_back(connect_as(uid), work, first_seed() * 1'000 + uid);
    }
  }

  // The hostile principal asks for far more than the server will hold for it, and reads none of that.
  Line stall() {
    Line line = connect_as(hostile_uid);
    line.call(0, "run", R"({"request": {"argv": ["head", "-c", "1M", "/dev/zero"]}})");
    const std::string id = line.next()["/result/id"];
    for (int call = 0; call < 100; ++call) line.call(call, "observe", formatted(R"({{"id": "{}"}})", id));
    return line;
  }

  // If jobs started in the order of their arrival, the watcher's first would wait for the whole burst.
  void watch(const Line& line, const Tenant& hostile, uint64_t burst, const std::atomic<bool>& is_over) {
    while (!is_over && !HasFailure()) {
      const uint64_t before = hostile.ended;
      line.call(0, "run", R"({"request": {"argv": ["true"]}})");
      const Document result(line.next()["/result"]);
      ASSERT_EQ(result.ending(), "exited 0");
      EXPECT_LT(hostile.ended - before, burst * 2 / 3);
      waits_ns.push_back(result.number("/usage/queue_ns") + result.number("/usage/setup_ns"));
    }
  }

  // The hostile principal submits its twentieth of the jobs all at once.
  void run_round(uint64_t count) {
    const uint64_t burst = std::max<uint64_t>(count / 20, 100);
    const Line stalled = stall();
    const Line watchers_line = connect_as(watcher_uid);
    std::atomic<bool> is_over = false;
    const std::jthread first([&] { tenants[0].run_round((count - burst) / 2, 10); });
    const std::jthread second([&] { tenants[1].run_round((count - burst) / 2, 10); });
    const std::jthread watcher([&] { watch(watchers_line, tenants[2], burst, is_over); });
    tenants[2].run_round(burst, burst);
    is_over = true;
  }

  void report() {
    std::map<std::string, uint64_t> verdicts;
    for (const Tenant& tenant : tenants) {
      for (const auto& [verdict, count] : tenant.verdicts) verdicts[verdict] += count;
    }
    EXPECT_THAT(verdicts, SizeIs(9));
    for (const auto& [verdict, count] : verdicts) std::cout << verdict << ": " << count << "\n";
    std::ranges::sort(waits_ns);
    const auto wait_ms = [&](size_t percent) { return waits_ns.at(percent * (waits_ns.size() - 1) / 100) / 1'000'000; };
    std::cout << formatted("{} jobs beside a burst started after: median {} ms, 99th percentile {} ms, at most {} ms\n",
                           waits_ns.size(), wait_ms(50), wait_ms(99), wait_ms(100));
  }

  std::deque<Tenant> tenants;
  std::vector<int64_t> waits_ns;
};
INSTANTIATE_TEST_SUITE_P(As, MixedLoad, ::testing::Values(ordinary_user), user_name);

TEST_P(MixedLoad, EveryVerdictIsRightAndAllReturnsToItsLevel) {
  // The first jobs open the stores, start the threads and make the templates.
  for (Tenant& tenant : tenants) tenant.run_each_once();
  const Line line = connect();
  Level before{};
  ASSERT_TRUE(eventually([&] {
    return (before = level(line)).processes == 3 && before.cgroups == 1 && before == level(line);
  })) << before;

  const char* const chosen = std::getenv("ENTOMB_SOAK_JOBS");
  const uint64_t total = scaled(1'000, chosen != nullptr ? std::stoull(chosen) : 1'000'000);
  const uint64_t in_round = scaled(500, 5'000);
  int64_t warm = 0;
  for (uint64_t done = 0; done < total && !HasFailure(); done += in_round) {
    run_round(in_round);
    if (done <= total / 10) warm = memory_in_kib();
  }
  EXPECT_TRUE(eventually([&] { return level(line).has_returned_to(before); }))
      << level(line) << ", and before: " << before << "\n"
      << join(server_group().job_groups(), "\n");
#ifndef ENTOMB_SANITIZE  // ASan holds on to freed memory, and finds leaks itself.
  EXPECT_LT(memory_in_kib(), warm + 16384);
#endif
  std::cout << "memory: " << warm << " KiB when warm, " << memory_in_kib() << " KiB at the end\n";
  for (const std::string kind : {"image", "cache"}) {
    for (const Document& tree : Document::lines(stored({kind, "ls", "--all", "--json"}).out)) {
      if (tree["/principal"] == "null") continue;
      EXPECT_EQ(stored({kind, "rm", "--principal", tree["/principal"], tree["/name"]}).err, "");
    }
  }
  EXPECT_EQ(client({"image", "prune", "--all"}).err, "");
  EXPECT_TRUE(eventually([&] { return count_layers() == 3; })) << count_layers() << " layers, and the operator has 3";
  report();
}

}  // namespace entomb::test
