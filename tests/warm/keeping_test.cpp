// How long templates are kept. The helper is a stand-in, whose dump is any file of a read-only mount.

#include <gmock/gmock.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "core/base/files.hpp"
#include "ring/supervisor/helpers/templates.hpp"

namespace entomb {
namespace {

using namespace std::chrono_literals;

class KeptTemplates : public ::testing::Test, public Helpers {
 protected:
  // A tmpfs that is attached nowhere.
  [[nodiscard]] Fd folder_with_dump(bool read_only) const {
    const Fd system(::fsopen("tmpfs", FSOPEN_CLOEXEC));
    ::fsconfig(system.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0);
    Fd folder(::fsmount(system.get(), FSMOUNT_CLOEXEC, 0));
    EXPECT_TRUE(write_all(open_at(folder.get(), "dump", O_WRONLY | O_CREAT, 0600).value().get(),
                          std::string(dump_size_, 'x'), "the dump"));
    mount_attr change{.attr_set = read_only ? MOUNT_ATTR_RDONLY : 0U};
    EXPECT_EQ(::mount_setattr(folder.get(), "", AT_EMPTY_PATH, &change, sizeof change), 0);
    return folder;
  }

  void start_unqueued(Submission, JobHooks) override { FAIL() << "a template has no partner"; }
  void cancel(const std::string&) override { FAIL() << "a helper is cancelled by its ticket"; }
  Ticket take_place(const Share&, std::function<void()>) override { throw std::logic_error("it takes one helper"); }
  Ticket start(HelperJob job, const Permit&, Helpers::Receiver receiver) override {
    ++makings_;
    JobResult result = result_for(job.request);
    result.verdict = Verdict::exited;
    result.exit_code = 0;
    const auto files = std::make_shared<const SandboxFiles>(
        SandboxFiles{.workspace = folder_with_dump(false), .home = folder_with_dump(is_sealed_)});
    return Ticket::keeping_alive(loop_->after({}, [=] { receiver(result, files); }));
  }

  // Returns whether that took a helper.
  bool obtain(Templates& templates, const std::string& principal, const std::string& module) {
    const Request request{.argv = {"python3", "x"}, .principal = principal, .warm = {{module}}};
    const int before = makings_;
    std::optional<bool> is_warm;
    const Ticket ticket = templates.obtain({std::make_shared<const Request>(request)}, {}, {},
                                           [&](Result<WarmStart> start) { is_warm = start.value().dump != nullptr; });
    loop_->run_until([&] { return is_warm.has_value(); });
    EXPECT_TRUE(is_sealed_ || !is_warm.value());
    warm_starts_ += is_warm.value() ? 1 : 0;
    return makings_ > before;
  }

  void pause(Duration duration) {
    const Pending timer = loop_->after(duration, [] {});
    loop_->run_until([&] { return !timer; });
  }

  std::unique_ptr<Loop> loop_ = std::move(Loop::create().value());
  std::unique_ptr<Workers> workers_ = std::move(Workers::create(*loop_, 1).value());
  bool is_sealed_ = true;
  size_t dump_size_ = 0;
  int makings_ = 0;
  int warm_starts_ = 0;
};

TEST_F(KeptTemplates, PrincipalThatHoldsMostGivesWay) {
  Templates templates(*loop_, *workers_, *this, {.capacity = mebibytes(1), .most_entries = 3});
  for (const char* module : {"a", "b", "c"}) EXPECT_TRUE(obtain(templates, "greedy", module));
  EXPECT_TRUE(obtain(templates, "modest", "a"));
  for (int i = 0; i < 100; ++i) obtain(templates, "greedy", "d");
  warm_starts_ = 0;
  EXPECT_FALSE(obtain(templates, "modest", "a"));
  EXPECT_FALSE(obtain(templates, "greedy", "d"));
  EXPECT_EQ(warm_starts_, 2);
}

TEST_F(KeptTemplates, RotationThroughMoreThanFitMakesEachPlacesTemplateOnce) {
  for (const bool has_one_principal : {true, false}) {
    Templates templates(*loop_, *workers_, *this, {.capacity = mebibytes(1), .most_entries = 32});
    makings_ = warm_starts_ = 0;
    for (int i = 0; i < 40 * 25; ++i) {
      const std::string name = "m" + std::to_string(i % 40);
      obtain(templates, has_one_principal ? "" : name, name);
    }
    EXPECT_EQ(makings_, 32);
    EXPECT_EQ(warm_starts_, 32 * 25);
  }
}

TEST_F(KeptTemplates, RotationThroughMoreBytesThanFitDoesLikewise) {
  dump_size_ = 300 << 10;
  Templates templates(*loop_, *workers_, *this, {.capacity = mebibytes(1), .most_entries = 32});
  for (int i = 0; i < 5 * 25; ++i) obtain(templates, "", "m" + std::to_string(i % 5));
  EXPECT_EQ(makings_, 3);
  EXPECT_EQ(warm_starts_, 3 * 25);
}

TEST_F(KeptTemplates, ThatAreNeverUsedAgainAreSeldomMade) {
  Templates templates(*loop_, *workers_, *this, {.capacity = mebibytes(1), .most_entries = 3, .idle = 1us});
  for (int i = 0; i < 100; ++i) {
    obtain(templates, "", "a");
    pause(1ms);
  }
  EXPECT_EQ(makings_, 3);
}

TEST_F(KeptTemplates, ExpireWhenIdle) {
  Templates templates(*loop_, *workers_, *this, {.capacity = mebibytes(1), .most_entries = 3, .idle = 1ms});
  EXPECT_TRUE(obtain(templates, "", "a"));
  pause(2ms);
  EXPECT_TRUE(obtain(templates, "", "a"));
}

TEST_F(KeptTemplates, ExpireWhenOldThoughInUse) {
  Templates templates(*loop_, *workers_, *this, {.capacity = mebibytes(1), .most_entries = 3, .oldest = 1ms});
  EXPECT_TRUE(obtain(templates, "", "a"));
  EXPECT_FALSE(obtain(templates, "", "a"));
  pause(2ms);
  EXPECT_TRUE(obtain(templates, "", "a"));
}

TEST_F(KeptTemplates, WritableDumpIsNotUsedAndIsTriedAgain) {
  is_sealed_ = false;
  Templates patient(*loop_, *workers_, *this, {.capacity = mebibytes(1), .most_entries = 3, .retry = 1h});
  Templates hasty(*loop_, *workers_, *this, {.capacity = mebibytes(1), .most_entries = 3, .retry = 1ms});
  EXPECT_TRUE(obtain(patient, "", "a") && obtain(hasty, "", "a"));
  pause(2ms);
  EXPECT_FALSE(obtain(patient, "", "a"));
  EXPECT_TRUE(obtain(hasty, "", "a"));
}

}  // namespace
}  // namespace entomb
