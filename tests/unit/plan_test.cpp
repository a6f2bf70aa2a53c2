#include "core/job/plan.hpp"

#include <gmock/gmock.h>

#include "ring/supervisor/budget.hpp"
#include "ring/supervisor/steps/lists.hpp"

namespace entomb {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

const Request python_job{.argv = {"python3", "-c", "pass"}, .warm = {{"json"}}};

Request changed(Request request, const std::function<void(Request&)>& change) {
  change(request);
  return request;
}

std::string refused_field(const Request& request, const Circumstances& circumstances = {}) {
  const Result<Plan> plan = lower(request, circumstances);
  return plan ? "" : plan.error().field;
}

std::vector<std::string> missed_by(Request request) {
  request.explain = true;
  const Plan plan = lower(request, {}).value();
  std::vector<std::string> names;
  std::ranges::transform(plan.missed, std::back_inserter(names), &MissedSpeedup::name);
  return names;
}

std::vector<const StepKind*> steps_of(const Request& request, const Circumstances& circumstances = {}) {
  return StepList(request, lower(request, circumstances).value()).kinds;
}

TEST(Plan, AStreamedStdinGoesWithNeitherAPartnerNorAKey) {
  const Request partnered{.argv = {"true"}, .partner = std::make_shared<Request>(Request{.argv = {"true"}})};
  const Request keyed{.argv = {"true"}, .key = "k"};
  EXPECT_EQ(refused_field(partnered) + refused_field(keyed), "");
  EXPECT_EQ(refused_field(partnered, {.streams_stdin = true}), "stdin");
  EXPECT_EQ(refused_field(keyed, {.streams_stdin = true}), "key");
}

TEST(Plan, NamesTheSpeedupsThatAJobsFeaturesCostIt) {
  const Plan plain = lower(python_job, {}).value();
  EXPECT_TRUE(plain.init == Plan::Init::resident && plain.start == Plan::Start::warm);
  EXPECT_THAT(missed_by(python_job), IsEmpty());
  EXPECT_THAT(missed_by(changed(python_job, [](Request& job) { job.network.allow = {"example.org:443"}; })),
              ElementsAre("resident_init"));
  EXPECT_THAT(missed_by(changed(python_job, [](Request& job) { job.scratch = "/disk"; })),
              ElementsAre("spare_sandbox", "resident_init"));
  EXPECT_THAT(missed_by(changed(python_job, [](Request& job) { job.terminal.emplace(); })), ElementsAre("warm_start"));
}

TEST(Plan, NeitherAHelperNorAnExplainedJobSharesItsInit) {
  EXPECT_EQ(lower(python_job, {.role = Plan::Role::helper}).value().init, Plan::Init::fresh);
  EXPECT_EQ(lower(changed(python_job, [](Request& job) { job.explain = true; }), {}).value().init, Plan::Init::fresh);
}

TEST(Plan, APlainJobHasNoStepAndNoFdForAnyFeature) {
  const Request plain{.argv = {"true"}};
  EXPECT_THAT(steps_of(plain),
              ElementsAre(&steps::check_host, &steps::find_sources, &steps::build, &steps::release_files));
  // The sockets to init and to the runner, and two pipes.
  EXPECT_EQ(Budget::needed_by(plain, lower(plain, {}).value()).fds, 4U);
}

TEST(Plan, APartnersFilesAreHandedOverBeforeItsCacheIsReplaced) {
  const Request partner{.argv = {"true"}, .collect = {"c/*"}, .caches = {{"k", "c"}}};
  EXPECT_THAT(steps_of(partner, {.role = Plan::Role::partner}),
              ElementsAre(&steps::check_host, &steps::find_sources, &steps::watch_caches, &steps::build,
                          &steps::hand_over, &steps::publish_caches, &steps::release_files));
}

}  // namespace
}  // namespace entomb
