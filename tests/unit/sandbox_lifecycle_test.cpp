#include "core/job/sandbox_lifecycle.hpp"

#include <gmock/gmock.h>

namespace entomb {
namespace {

using SandboxEvent = SandboxLifecycle::Event;
using Step = SandboxLifecycle::Action;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

SandboxLifecycle opened(SandboxLifecycle::Needs needs) {
  SandboxLifecycle machine(needs);
  (void)machine.on(SandboxEvent::admitted);
  while (machine.phase() != SandboxLifecycle::Phase::open) (void)machine.on(SandboxEvent::step_done);
  return machine;
}

// Follows every order of events until it changes nothing. `taken` has the steps so far.
void explore_steps(const SandboxLifecycle& machine, const std::vector<Step>& taken, size_t& ends) {
  const auto has = [&](Step step) { return std::ranges::count(taken, step) > 0; };
  EXPECT_TRUE(std::ranges::is_sorted(taken) && std::ranges::adjacent_find(taken) == taken.end())
      << "a step out of order";
  EXPECT_TRUE(has(Step::run_main) || !(has(Step::diff) || has(Step::publish))) << "files of a sandbox that never ran";
  EXPECT_TRUE(has(Step::run_main) || has(Step::await_partner) || !has(Step::store)) << "files, though neither side ran";
  EXPECT_EQ(has(Step::finish), machine.phase() == SandboxLifecycle::Phase::done);
  ends += has(Step::finish) ? 1 : 0;
  for (int event = 0; event <= static_cast<int>(SandboxEvent::timer_expired); ++event) {
    SandboxLifecycle next = machine;
    std::vector<Step> more = taken;
    for (const Step step : next.on(static_cast<SandboxEvent>(event))) {
      EXPECT_FALSE(has(Step::finish)) << "an action after the result";
      if (step != Step::cancel_main && step != Step::arm_wrap_up_timer && step != Step::hurry_step)
        more.push_back(step);
    }
    if (next != machine) explore_steps(next, more, ends);
  }
}

TEST(SandboxLifecycle, StepsComeOnceAndInOrderWhateverHappens) {
  for (const SandboxLifecycle::Needs needs : {SandboxLifecycle::Needs{},
                                              {true, false, true},
                                              {true, true, true, true, true},
                                              {.publishing = true},
                                              {.storing = true, .partner = true}}) {
    size_t ends = 0;
    explore_steps(SandboxLifecycle(needs), {}, ends);
    EXPECT_GT(ends, 0U);
  }
}

TEST(SandboxLifecycle, CancelHurriesTheCollectingThatIsUnderWay) {
  SandboxLifecycle machine = opened({.storing = true});
  EXPECT_THAT(machine.on(SandboxEvent::ended_after_running), ElementsAre(Step::store));
  EXPECT_THAT(machine.on(SandboxEvent::cancel_requested), ElementsAre(Step::arm_wrap_up_timer));
  EXPECT_THAT(machine.on(SandboxEvent::cancel_requested), IsEmpty());
  EXPECT_THAT(machine.on(SandboxEvent::timer_expired), ElementsAre(Step::hurry_step));
  EXPECT_THAT(machine.on(SandboxEvent::step_done), ElementsAre(Step::finish));
}

TEST(SandboxLifecycle, FilesOfACancelledJobAreCollectedUntilItIsCancelledAgain) {
  SandboxLifecycle machine = opened({true, true, true});
  EXPECT_THAT(machine.on(SandboxEvent::cancel_requested), ElementsAre(Step::cancel_main));
  EXPECT_THAT(machine.on(SandboxEvent::ended_after_running), ElementsAre(Step::diff));
  EXPECT_THAT(machine.on(SandboxEvent::cancel_requested), ElementsAre(Step::arm_wrap_up_timer));
  EXPECT_THAT(machine.on(SandboxEvent::timer_expired), ElementsAre(Step::store, Step::hurry_step));
  EXPECT_TRUE(machine.gave_up_diff());
}

}  // namespace
}  // namespace entomb
