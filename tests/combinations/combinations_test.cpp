// Fields of a request, used together, are either refused before anything runs or each have their effect.

#include <atomic>
#include <thread>

#include "tests/combinations/sets.hpp"
#include "tests/combinations/trial.hpp"
#include "tests/image/image_test.hpp"
#include "tests/network/network_test.hpp"
#include "tests/support/scale.hpp"

namespace entomb::test::combinations {

class Combined : public WithImages<NetworkTest> {
 protected:
  void SetUp() override {
    NetworkTest::SetUp();
    // The state is in memory, since each save and each cache flushes its file system.
    ASSERT_NE(::mkdtemp(state_.data()), nullptr);
    ASSERT_EQ(::chown(state_.c_str(), user(), user()), 0);
    std::filesystem::create_directory_symlink(state_, path("state"));
    const std::string python = text_in(table_in(entries_file(), "words"), "become_bash");
    const std::string fixtures = read_file(ENTOMB_SOURCE_DIR "/tests/combinations/fixtures.sh").value();
    const Finished made = start_program({"/bin/bash", "-c", fixtures, "fixtures.sh", python}, {}).finish();
    ASSERT_EQ(made.status, 0) << made.err;
    make_images();
    start_server();
    for (const char* principal : {"caller", "team"}) {
      const Words flags{"--as", principal, "--cache", "filled:cache"};
      ASSERT_EQ(client(run_words("echo filled >cache/file", flags)).status, 0);
    }
  }

  void TearDown() override {
    registry_.reset();
    NetworkTest::TearDown();
    std::filesystem::remove_all(state_);
  }

  // A server keeps 32 warm templates, and then lets jobs start cold. So it is renewed before it can have that many.
  void try_all(const Combinations& all) {
    size_t warm_jobs = 0;
    size_t first = 0;
    for (size_t i = 0; i < all.size() && !HasFailure(); ++i) {
      if (all[i].causes_of_refusal().empty())
        warm_jobs += std::ranges::count_if(all[i].items, [](Item item) { return item.field->top() == "warm"; });
      if (warm_jobs < 30 && i + 1 < all.size()) continue;
      try_at_once(std::span(all).subspan(first, i + 1 - first));
      if (i + 1 == all.size()) return;
      stop();
      start_server();
      first = i + 1;
      warm_jobs = 0;
    }
  }

 private:
  static constexpr size_t client_count = 12;  // Many finales spend their time asleep.

  // The images take their programs from a mount of the host's /usr.
  void make_images() {
    const std::string base =
        "link 777 bin usr/bin\nlink 777 lib usr/lib\nlink 777 lib64 usr/lib64\nfile 644 from-image image";
    make_layout("base", {base});
    ASSERT_EQ(stored({"image", "pull", "oci:base:it", "base"}).status, 0);
    make_layout("pulled", {base + "\nfile 644 from-registry registry"});
    registry_.emplace(start_program({"/usr/bin/docker-registry", "serve", "registry.yml"},
                                    {.prepare = in_world().prepare, .user = root_user}));
    shell(R"(for i in {1..600}; do (: </dev/tcp/127.0.0.1/5000) 2>/dev/null && break; sleep .1; done
      skopeo copy -q --dest-tls-verify=false --dest-creds me:secret oci:pulled:it docker://127.0.0.1:5000/team/app:1)");
  }

  void start_server() {
    const auto prepare = [this] {
      in_world().prepare();
      mount_privately("tmpfs", "scratch", "tmpfs", 0, "size=512m,nr_inodes=54321");
    };
    serve({"--policy", "policy.toml", "-j", std::to_string(client_count)}, {.prepare = prepare});
  }

  void try_at_once(std::span<const Combination> sets) {
    std::vector<Line> lines;
    while (lines.size() < client_count) lines.push_back(connect());
    std::atomic<size_t> next = 0;
    std::vector<std::jthread> clients;
    clients.reserve(lines.size());
    for (const Line& line : lines) {
      clients.emplace_back([&, folder = std::filesystem::path(path("")).parent_path().string()] {
        for (size_t i = 0; (i = next++) < sets.size();) {
          const std::string faults = try_combination(sets[i], line, folder);
          EXPECT_TRUE(faults.empty()) << faults;
        }
      });
    }
  }

  std::string state_ = "/dev/shm/entomb-test-XXXXXX";
  std::optional<Process> registry_;
};

struct EveryPair : Combined {
  // A soak runs each pair by itself.
  static size_t set_size() { return scaled(16, 2); }
};
INSTANTIATE_TEST_SUITE_P(As, EveryPair, ::testing::Values(ordinary_user), user_name);

TEST_P(EveryPair, InAJob) { try_all(pairs_in_a_job(set_size())); }
TEST_P(EveryPair, WithAPartner) { try_all(pairs_with_a_partner(set_size())); }
TEST_P(EveryPair, InAnOpenSandbox) { try_all(pairs_in_a_sandbox(set_size())); }

struct LargerSets : Combined {};
INSTANTIATE_TEST_SUITE_P(As, LargerSets, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(LargerSets, AreRefusedOrShowEveryEffect) {
  try_all(remembered_sets());
  try_all(sample_of_larger_sets(first_seed() + user(), scaled(24, 1'500)));
  EXPECT_FALSE(HasFailure()) << "ENTOMB_SEED=" << first_seed();
}

TEST(CombinationEntries, EveryFieldHasOneWithACheck) {
  const std::set<std::string_view> checks{"prints", "result", "job_result", "artifacts", "stored", "outside", "finale"};
  const std::set<std::string_view> others{"value",   "needs",  "job_needs", "with",   "probe",
                                          "repeats", "beside", "hidden_by", "costly", "sandbox_has_it_too"};
  for (const RequestField& field : request_fields()) {
    const json::object& entry = plain_entry(field);
    EXPECT_TRUE(entry.contains("value")) << field.path;
    EXPECT_TRUE(std::ranges::any_of(checks, [&](auto key) { return entry.contains(key); })) << field.path;
    for (const auto& member : entry)
      EXPECT_TRUE(checks.contains(member.key()) || others.contains(member.key())) << field.path << ": " << member.key();
  }
  EXPECT_EQ(table_in(entries_file(), "fields").size(), request_fields().size());
}

}  // namespace entomb::test::combinations
