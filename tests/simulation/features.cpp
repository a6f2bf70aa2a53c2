#include "tests/simulation/features.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>

#include "core/base/format.hpp"
#include "core/job/result_json.hpp"
#include "core/text/text.hpp"

namespace entomb::simulation {
namespace {

constexpr const char* shared_cache = "shared";

bool has_exited_with_zero(const JobResult& result) {
  return result.verdict == Verdict::exited && result.exit_code == 0;
}

bool warns(const JobResult& result, const std::string& words) {
  return std::ranges::any_of(result.warnings, [&](const std::string& text) { return text.find(words) != text.npos; });
}

}  // namespace

// Jobs share a few images and one cache. Each other name is one job's own, so the store shows whether that job stored.
void Features::add_to(Request& request) {
  World& world = host_.world;
  if (world.one_in(4)) request.repo = Repo{.url = folder_ + "/repo", .overlay = world.one_in(2)};
  request.diff = request.repo && world.one_in(2);
  if (world.one_in(4)) request.inputs = {{HostPath{host_.files + "/out"}, "in"}};
  if (world.one_in(4)) request.collect = {"out"};
  if (world.one_in(4)) {
    request.image = formatted("docker://registry.example.org/app:{}", world.one_in(2) ? world.below(3) : 3 + names_++);
    if (world.one_in(2)) request.user = "root";
    if (world.one_in(2)) request.save = formatted("image-{}", ++names_);
  }
  if (world.one_in(6)) request.caches.push_back({formatted("cache-{}", ++names_), "own"});
  if (world.one_in(6)) request.caches.push_back({shared_cache, "shared", world.one_in(3)});
  if (world.one_in(16)) request.limits.disk = mebibytes(1);
  if (world.one_in(4)) {
    request.network.allow = {allowed_target};
    request.limits.connections = 2;
  }
}

void Features::judge(const Request& request, const JobResult& result) {
  note_what_is_due(request, result);
  if (result.partner) note_what_is_due(*request.partner, *result.partner);
  if (result.verdict != Verdict::exited) return;
  EXPECT_EQ(result.commit.empty(), !request.repo);
  EXPECT_EQ(result.image.empty(), request.image.empty());
  EXPECT_EQ(!result.partner, !request.partner);
  judge_files(request, result);
  if (!result.error || faulty_) return;
  const bool is_for_partner = result.partner && result.partner->error && result.error->is(ErrorCode::partner_failed);
  const bool is_for_cancel =
      result.error->is(ErrorCode::collect_cancelled) || result.error->message.find("cancel") != std::string::npos;
  EXPECT_TRUE(is_for_partner || is_for_cancel) << result.error->message;
}

// Files are missing only if the result says why.
void Features::judge_files(const Request& request, const JobResult& result) {
  std::vector<std::string> wanted = request.collect;
  if (request.diff) wanted.emplace_back(patch_name);
  if (result.partner && result.partner->started_ns != 0 && !request.partner->collect.empty())
    wanted.emplace_back("partner/out");
  std::vector<std::string> collected;
  for (const Artifact& artifact : result.artifacts) {
    collected.push_back(artifact.path);
    host_.reached.insert("collected " + artifact.path);
  }
  if (!result.error) {
    EXPECT_THAT(collected, ::testing::UnorderedElementsAreArray(wanted)) << json_text(to_json(result));
  }
}

// A cancel that comes during a commit leaves the outcome open, and the result then says so.
void Features::note_what_is_due(const Request& request, const JobResult& result) {
  const bool ended_well = has_exited_with_zero(result);
  if (!request.save.empty() && (ended_well ? !result.error : !request.argv.empty()))
    must_be_stored_[{TreeStore::Kind::image, request.save}] = ended_well;
  for (const Cache& cache : request.caches) {
    if (cache.name == shared_cache || warns(result, quote(cache.name) + " may be as it was")) continue;
    must_be_stored_[{TreeStore::Kind::cache, cache.name}] =
        ended_well && !warns(result, quote(cache.name) + " stays as it was");
  }
}

void Features::judge_store(TreeStore& store) {
  std::set<StoredName> stored;
  for (const TreeStore::Kind kind : {TreeStore::Kind::image, TreeStore::Kind::cache}) {
    const auto listed = store.list("", kind);
    for (const TreeStore::Listed& tree : listed.value()) stored.emplace(kind, tree.name);
  }
  for (const auto& [name, is_due] : must_be_stored_) {
    EXPECT_EQ(stored.contains(name), is_due) << name.second;
    host_.reached.insert(
        formatted("{} {}", is_due ? "stored" : "withheld", name.second.substr(0, name.second.find('-'))));
  }
  // Once the names are gone, a layer survives only if its lock is still held.
  for (const auto& [kind, name] : stored) ASSERT_TRUE(store.remove({"", kind, name}));
  ASSERT_TRUE(store.tidy());
  for (const std::string& folder : {store.options().state + "/trees/files", store.folder_of_drafts()}) {
    std::error_code absent;
    EXPECT_TRUE(std::filesystem::is_empty(folder, absent) || absent) << "a draft or a layer is still in use";
  }
}

}  // namespace entomb::simulation
