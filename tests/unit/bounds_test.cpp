#include <gmock/gmock.h>

#include "core/job/request_json.hpp"
#include "core/policy/policy.hpp"
#include "ring/supervisor/sandboxes/open_sandbox.hpp"

// Size, nesting and count have limits, and the refusal states them.
namespace entomb {
namespace {

std::string times(size_t count, std::string_view piece) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

TEST(Bounds, OfARequest) {
  const std::pair<std::string, const char*> cases[] = {
      {times(100'000, "["), "nested more than 32"},
      {"[" + times(250'000, "0,") + "0]", "a list has more than 250000 values"},
      // The text breaks off, so the refusal has come before its end.
      {R"({"network": {"allow": [)" + times(250'001, R"("a.test:1",)"), "'allow' has more than 250000 values"},
      {R"({"network": {"allow": [)" + times(1024, "0,") + "0]}}", "network.allow: more than 1024"},
      {"[" + times(9, "[" + times(240'000, "0,") + "0],") + "0]", "2000000 values in all"},
      {"{\"" + times(70'000, "a") + "\": 0}", "longer than 65536"},
      {R"({"limits": {"cores": ")" + times(10'000, "0-1023,") + "0\"}}", "limits.cores"}};
  for (const auto& [text, cause] : cases) {
    Request request;
    EXPECT_THAT(parse_request(text, request).error().message, ::testing::HasSubstr(cause));
  }
  EXPECT_THAT(validate({.argv = {"true"}, .inputs = std::vector<Input>(100'001)}).error().message,
              ::testing::HasSubstr("inputs: more than 100000"));
}

TEST(Bounds, OfAPolicy) {
  const std::string deep_key = times(499, "a.") + "a";
  const std::pair<std::string, const char*> cases[] = {
      {"\n" + times(400'000, "a.") + "a = 1", "line 2: it has more than 500 dots"},
      {"a = " + times(100'000, "["), "depth of 8"},
      {"[" + deep_key + "]\n" + times(3, deep_key + " = [\n{") + "a = 1" + times(3, "}]"), "unknown field"}};
  for (const auto& [text, cause] : cases) EXPECT_THAT(parse_policy(text).error().message, ::testing::HasSubstr(cause));
}

// Inspect's services each poll with five commands a second.
TEST(Bounds, OfASandboxsCommandsGrowFasterThanPolling) {
  EXPECT_EQ(OpenSandbox::most_commands({}), 100'000U);
  for (const int64_t hours : {1, 6, 24 * 365})
    EXPECT_GT(OpenSandbox::most_commands(std::chrono::hours(hours)), hours * 3600 * 5 * 10);
}

}  // namespace
}  // namespace entomb
