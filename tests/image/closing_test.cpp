// An open sandbox holds no place, so the helpers that work as it closes queue for one.

#include "core/text/text.hpp"
#include "tests/image/image_test.hpp"
#include "tests/server/sandbox_test.hpp"

namespace entomb::test {

struct QueuedHelpers : WithImages<SandboxTest> {
  void SetUp() override {
    SandboxTest::SetUp();
    add_image("base");
  }
  // Takes a place until it is cancelled.
  std::string occupy_place() {
    std::string id = submit("exec sleep 999");
    EXPECT_TRUE(eventually([&] { return sleepers() == 1; }));
    return id;
  }
  void await_queued(int count) {
    const Line line = connect();
    EXPECT_TRUE(eventually([&] {
      line.call(1, "stats");
      return line.next()["/result/queued"] == std::to_string(count);
    }));
  }
  void expect_all_saved(int count) {
    const Line line = connect();
    Words boxes;
    for (int i = 0; i < count; ++i) boxes.push_back(open({"--image", "base"}));
    for (int i = 0; i < count; ++i) line.call(i, "close", formatted(R"({{"id": "{}", "save": "s{}"}})", boxes[i], i));
    for (int i = 0; i < count; ++i) {
      const Document answer = line.next();
      EXPECT_EQ(answer["/result/exit_code"] + " " + answer["/result/error"], "0 null") << answer;
    }
    EXPECT_EQ(std::ssize(split(names("image"), ' ')), count + 1);
  }
};
INSTANTIATE_TEST_SUITE_P(As, QueuedHelpers, ::testing::Values(ordinary_user), user_name);

TEST_P(QueuedHelpers, HundredSavesAtOnceAllSucceed) {
  serve({"-j", "2", "--total-memory", "128MiB"});
  expect_all_saved(100);
}

TEST_P(QueuedHelpers, WaitForMemoryWherePlacesAbound) {
  serve({"-j", "64", "--total-memory", "48MiB"});
  expect_all_saved(24);
}

TEST_P(QueuedHelpers, WaitForAPlaceThroughADrainAndGoBeforeTheirPrincipalsJobs) {
  serve({"-j", "1"});
  open({"--image", "base"});
  const std::string occupant = occupy_place();
  submit("exec sleep 999");  // If this went first, the sandbox would never close.
  Process closing = start_on_box({"close", "--save", "saved"});
  await_queued(2);
  server().signal(SIGTERM);
  await_log("draining");
  EXPECT_EQ(names("image"), "base");
  client({"cancel", occupant});
  EXPECT_EQ(closing.finish().status, 0);
  EXPECT_THAT(split(names("image"), ' '), ::testing::Contains("saved"));
  stop(true);
}

TEST_P(QueuedHelpers, LeaveTheQueueWithACancel) {
  serve({"-j", "1"});
  open({"--image", "base"});
  occupy_place();
  Process closing = start_on_box({"close", "--save", "saved"});
  await_queued(1);
  client({"cancel", box});
  EXPECT_THAT(closing.finish().err, HasSubstr("the sandbox ended before its files were stored"));
  await_queued(0);
  EXPECT_TRUE(eventually([&] { return count_layers() + count_drafts() == 1; }));
}

TEST_P(QueuedHelpers, JobAndPartnerPullAndSaveInTheirOnePlace) {
  make_layout("layout", {busybox_layer});
  const std::string image = "oci:" + path("layout") + ":it";
  write("request.json",
        formatted(R"({{"partner": {{"argv": ["sh", "-c", ":"], "image": "{}", "save": "b"}}}})", image));
  const Document result = on(image, ":", {"--request", "request.json", "--save", "a"});
  EXPECT_EQ(result.ending(), "exited 0") << result;
  EXPECT_THAT(split(names("image"), ' '), ::testing::IsSupersetOf({"a", "b"}));
}

}  // namespace entomb::test
