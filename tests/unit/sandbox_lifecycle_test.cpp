#include "core/job/sandbox_lifecycle.hpp"

#include <gmock/gmock.h>

namespace entomb {
namespace {

using SandboxEvent = SandboxLifecycle::Event;
using SandboxAction = SandboxLifecycle::Action;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

SandboxLifecycle with_main_running(SandboxLifecycle::Steps steps) {
  SandboxLifecycle machine(steps);
  (void)machine.on(SandboxEvent::admitted);
  while (machine.phase() != SandboxLifecycle::Phase::running) (void)machine.on(SandboxEvent::step_done);
  return machine;
}

struct StepsSoFar {
  size_t prepared = 0;
  size_t wound_up = 0;
  bool has_run = false;
  bool has_finished = false;
};

void note_action(SandboxAction action, size_t step, SandboxLifecycle::Steps steps, StepsSoFar& so_far) {
  EXPECT_FALSE(so_far.has_finished) << "an action after the result";
  if (action == SandboxAction::begin_step && step < steps.prepare) {
    EXPECT_EQ(step, so_far.prepared++);
    EXPECT_EQ(so_far.wound_up, 0U) << "it prepares after its end";
  } else if (action == SandboxAction::begin_step) {
    EXPECT_EQ(step, steps.prepare + so_far.wound_up++);
  } else if (action == SandboxAction::run_main) {
    EXPECT_EQ(so_far.prepared, steps.prepare) << "it runs unprepared";
    EXPECT_FALSE(std::exchange(so_far.has_run, true));
  } else if (action == SandboxAction::hurry_step) {
    EXPECT_GE(step, steps.prepare + steps.await) << "only a harvest can be cut short";
  } else if (action == SandboxAction::finish) {
    EXPECT_EQ(so_far.wound_up, steps.await + steps.harvest) << "a step had no turn";
    so_far.has_finished = true;
  }
}

// Follows every order of events until it changes nothing. Returns how many orders lead to a result.
size_t explore_steps(const SandboxLifecycle& machine, SandboxLifecycle::Steps steps, const StepsSoFar& so_far) {
  EXPECT_EQ(so_far.has_finished, machine.phase() == SandboxLifecycle::Phase::done);
  size_t ends = so_far.has_finished ? 1 : 0;
  for (int event = 0; event <= static_cast<int>(SandboxEvent::timer_expired); ++event) {
    SandboxLifecycle next = machine;
    StepsSoFar further = so_far;
    for (const SandboxAction action : next.on(static_cast<SandboxEvent>(event)))
      note_action(action, next.step(), steps, further);
    if (next != machine) ends += explore_steps(next, steps, further);
  }
  return ends;
}

TEST(SandboxLifecycle, StepsComeOnceAndInOrderWhateverHappens) {
  for (const SandboxLifecycle::Steps steps : {SandboxLifecycle::Steps{}, {3, 0, 0}, {0, 0, 1}, {2, 1, 3}})
    EXPECT_GT(explore_steps(SandboxLifecycle(steps), steps, {}), 0U);
}

TEST(SandboxLifecycle, CancelHurriesTheHarvestThatIsUnderWayAndAllThatFollows) {
  SandboxLifecycle machine = with_main_running({.prepare = 1, .harvest = 2});
  EXPECT_THAT(machine.on(SandboxEvent::main_ended), ElementsAre(SandboxAction::begin_step));
  EXPECT_THAT(machine.on(SandboxEvent::cancel_requested), ElementsAre(SandboxAction::arm_wrap_up_timer));
  EXPECT_THAT(machine.on(SandboxEvent::cancel_requested), IsEmpty());
  EXPECT_THAT(machine.on(SandboxEvent::timer_expired), ElementsAre(SandboxAction::hurry_step));
  EXPECT_THAT(machine.on(SandboxEvent::step_done), ElementsAre(SandboxAction::begin_step, SandboxAction::hurry_step));
  EXPECT_THAT(machine.on(SandboxEvent::step_done), ElementsAre(SandboxAction::finish));
}

TEST(SandboxLifecycle, FilesOfACancelledJobAreHarvestedUntilItIsCancelledAgain) {
  SandboxLifecycle machine = with_main_running({1, 1, 1});
  EXPECT_THAT(machine.on(SandboxEvent::cancel_requested), ElementsAre(SandboxAction::cancel_main));
  EXPECT_THAT(machine.on(SandboxEvent::main_ended), ElementsAre(SandboxAction::begin_step));
  EXPECT_THAT(machine.on(SandboxEvent::cancel_requested), ElementsAre(SandboxAction::cancel_main));
  EXPECT_THAT(machine.on(SandboxEvent::step_done), ElementsAre(SandboxAction::begin_step));
  EXPECT_FALSE(machine.is_wrapping_up());
  EXPECT_THAT(machine.on(SandboxEvent::cancel_requested), ElementsAre(SandboxAction::arm_wrap_up_timer));
  EXPECT_TRUE(machine.is_wrapping_up());
}

}  // namespace
}  // namespace entomb
