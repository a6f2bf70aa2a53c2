#include "ring/supervisor/memory_guard.hpp"

#include <gtest/gtest.h>

namespace entomb {
namespace {

// Groups 1 to 3 are the sandboxes a to c, and any other has ended. The mark is 100.
std::string victims_among(const std::map<uint64_t, MemoryUse>& groups, uint64_t checkout_of_c = 0) {
  MemoryUse whole{.tmpfs = checkout_of_c};
  for (const auto& [number, use] : groups)
    whole = {whole.processes + use.processes, whole.tmpfs + use.tmpfs, whole.kernel + use.kernel};
  const MemoryGuard::Holders holders{{1, {"a"}}, {2, {"b"}}, {3, {.id = "c", .checkout = checkout_of_c}}};
  std::string ids;
  for (const auto& victim : MemoryGuard::choose_victims(100, whole, groups, holders)) ids += victim.id;
  return ids;
}

TEST(MemoryGuard, TakesTheLargestFilesAndNoMoreThanItMust) {
  EXPECT_EQ(victims_among({{1, {.tmpfs = 40}}, {2, {.tmpfs = 60}}}), "");
  EXPECT_EQ(victims_among({{1, {.tmpfs = 41}}, {2, {.tmpfs = 60}}}), "b");
  EXPECT_EQ(victims_among({{1, {.tmpfs = 55}}, {2, {.tmpfs = 50}}, {3, {.kernel = 60}}}), "ca");
  EXPECT_EQ(victims_among({{1, {.tmpfs = 41}}, {3, {.tmpfs = 1}}}, 60), "c");
}

TEST(MemoryGuard, LeavesProcessesToTheKernelUnlessFilesCrowdThemOut) {
  EXPECT_EQ(victims_among({{1, {.processes = 60}}, {2, {.tmpfs = 50}}}), "");
  EXPECT_EQ(victims_among({{1, {.processes = 50}}, {2, {.tmpfs = 75}}}), "");
  EXPECT_EQ(victims_among({{1, {.processes = 25}}, {2, {.tmpfs = 76}}}), "b");
  EXPECT_EQ(victims_among({{1, {.processes = 45}}, {2, {.tmpfs = 41}}, {3, {.tmpfs = 40}}}), "");
  EXPECT_EQ(victims_among({{1, {.processes = 60}}, {2, {.tmpfs = 51}}, {3, {.tmpfs = 50}}}), "b");
}

TEST(MemoryGuard, WaitsForWhatHasEnded) {
  EXPECT_EQ(victims_among({{1, {.tmpfs = 95}}, {4, {.tmpfs = 10}}}), "");
  EXPECT_EQ(victims_among({{1, {.tmpfs = 101}}, {4, {.tmpfs = 10}}}), "a");
}

}  // namespace
}  // namespace entomb
