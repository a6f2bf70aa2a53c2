#include "core/job/command_lifecycle.hpp"

#include <gmock/gmock.h>

#include <set>

namespace entomb {
namespace {

using L = CommandLifecycle;
using Action = L::Action;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr Duration grace = std::chrono::seconds(1);

const std::vector<L::Event>& all_events() {
  static const std::vector<L::Event> events{L::Admitted{},
                                            L::RunnerAssigned{},
                                            L::SpecSent{},
                                            L::Started{},
                                            L::TimerExpired{},
                                            L::StopRequested{},
                                            L::StopRequested{Verdict::exited},
                                            L::StopRequested{Verdict::disk_limit},
                                            L::OutputOverflowed{},
                                            L::Failed{Verdict::refused, {"code", "message"}},
                                            L::Ended{},
                                            L::Ended{.signaled = true, .unprompted = false},
                                            L::Ended{.signaled = true, .out_of_memory = true},
                                            L::Ended{.over_cpu = true},
                                            L::Ended{.over_wall = true},
                                            L::Ended{.signaled = true, .may_retry = true},
                                            L::Ended{.failure = L::Failed{Verdict::start_failed, {"code", "message"}}},
                                            L::Ended{.awaits_output = true},
                                            L::OutputClosed{},
                                            L::Vanished{}};
  return events;
}

// What the world knows, kept apart from the machine.
struct World {
  bool alive = false;
  bool may_have_run = false;
  bool timer_armed = false;
  bool killed = false;
  bool fed = false;
  bool finished = false;
  bool operator==(const World&) const = default;

  void observe(const L::Event& event) {
    const auto* ended = std::get_if<L::Ended>(&event);
    if (ended != nullptr && ended->may_retry && alive) may_have_run = false;
    if (ended != nullptr || std::holds_alternative<L::Vanished>(event)) alive = false;
    if (std::holds_alternative<L::TimerExpired>(event)) timer_armed = false;
  }

  void obey(Action action) {
    EXPECT_FALSE(finished) << "an action after the result";
    if (action == Action::send_spec) {
      EXPECT_FALSE(std::exchange(may_have_run, true) || fed) << "run twice";
      alive = true;
    }
    const bool needs_process = action == Action::terminate || action == Action::kill || action == Action::feed_stdin;
    EXPECT_FALSE(needs_process && !alive) << "an action with no process to take it";
    EXPECT_FALSE(action == Action::finish && alive) << "a result while a process lives";
    EXPECT_FALSE(action == Action::feed_stdin && std::exchange(fed, true)) << "stdin was fed twice";
    timer_armed |= action == Action::arm_setup_timer || action == Action::arm_wall_timer ||
                   action == Action::arm_grace_timer || action == Action::arm_linger_timer;
    killed |= action == Action::kill;
    finished |= action == Action::finish;
  }
};

using Seen = std::vector<std::pair<L, World>>;

// Tries every event in every state that can be reached, which covers every order of events, of any length.
void explore(const L& machine, const World& world, Seen& seen) {
  if (std::ranges::count(seen, std::pair(machine, world)) > 0) return;
  seen.emplace_back(machine, world);
  EXPECT_TRUE(!world.alive || world.timer_armed || world.killed) << "a live command that nothing will end";
  EXPECT_EQ(world.finished, machine.phase() == L::Phase::done);
  EXPECT_TRUE(!world.finished || machine.verdict());
  for (const L::Event& event : all_events()) {
    L next = machine;
    World after = world;
    after.observe(event);
    for (const Action action : next.on(event)) after.obey(action);
    EXPECT_TRUE(machine.phase() < L::Phase::ended || next.verdict() == machine.verdict()) << "a final verdict changed";
    explore(next, after, seen);
  }
}

L after(const std::vector<L::Event>& events, L machine = L(grace)) {
  for (const L::Event& event : events) (void)machine.on(event);
  return machine;
}

L running() { return after({L::Admitted{}, L::RunnerAssigned{}, L::SpecSent{}, L::Started{}}); }

std::optional<Verdict> verdict_after(const std::vector<L::Event>& events) { return after(events, running()).verdict(); }

TEST(CommandLifecycle, EveryOrderOfEventsKeepsThePromises) {
  for (const Duration period : {Duration(), grace}) {
    Seen seen;
    explore(L(period), {}, seen);
    std::set<std::optional<Verdict>> verdicts;
    for (const auto& [machine, world] : seen) {
      if (world.finished) verdicts.insert(machine.verdict());
    }
    EXPECT_EQ(verdicts.size(), std::size(verdict_names));
  }
}

TEST(CommandLifecycle, DeadlineTerminatesThenKills) {
  L machine = running();
  EXPECT_THAT(machine.on(L::TimerExpired{}), ElementsAre(Action::terminate, Action::arm_grace_timer));
  EXPECT_THAT(machine.on(L::StopRequested{}), IsEmpty());
  EXPECT_THAT(machine.on(L::TimerExpired{}), ElementsAre(Action::kill));
  EXPECT_THAT(machine.on(L::Ended{.unprompted = false, .over_wall = true}), ElementsAre(Action::finish));
  EXPECT_EQ(machine.verdict(), Verdict::wall_limit);
}

TEST(CommandLifecycle, CancelThatOvertakesTheStartReportStillGivesGrace) {
  L machine(grace);
  (void)machine.on(L::Admitted{});
  (void)machine.on(L::RunnerAssigned{});
  EXPECT_THAT(machine.on(L::StopRequested{}), ElementsAre(Action::terminate, Action::arm_grace_timer));
  EXPECT_THAT(machine.on(L::Started{}), IsEmpty());
}

TEST(CommandLifecycle, TheFirstRealCauseWins) {
  const L::Ended stopped{.signaled = true, .unprompted = false, .out_of_memory = true};
  EXPECT_EQ(verdict_after({L::StopRequested{}, L::TimerExpired{}, stopped}), Verdict::cancelled);
  EXPECT_EQ(verdict_after({L::OutputOverflowed{}, L::StopRequested{}, L::Ended{}}), Verdict::output_limit);
  EXPECT_EQ(verdict_after({L::StopRequested{}, L::Ended{}}), Verdict::exited);
  EXPECT_EQ(verdict_after({L::TimerExpired{}, L::Ended{}}), Verdict::exited);
  EXPECT_EQ(verdict_after({L::Ended{.over_wall = true}}), Verdict::wall_limit);
  EXPECT_EQ(verdict_after({L::Ended{.out_of_memory = true}}), Verdict::memory_limit);
  EXPECT_EQ(verdict_after({L::Vanished{}}), Verdict::lost);
  EXPECT_EQ(verdict_after({L::TimerExpired{}, L::Vanished{}}), Verdict::lost);
}

TEST(CommandLifecycle, CommandThatIsStoppedWithItsSandboxIsCancelled) {
  const L::Ended stopped{.signaled = true, .unprompted = false};
  EXPECT_EQ(verdict_after({stopped}), Verdict::cancelled);
  EXPECT_EQ(verdict_after({L::TimerExpired{}, stopped}), Verdict::cancelled);
  // An idle sandbox is stopped with this verdict, and before its deadline.
  EXPECT_EQ(verdict_after({L::StopRequested{Verdict::wall_limit}, stopped}), Verdict::wall_limit);
}

TEST(CommandLifecycle, RunnerThatWasKilledIsReplacedOnlySoOften) {
  const L::Ended killed{.signaled = true, .may_retry = true, .failure = L::Failed{Verdict::start_failed, {}}};
  L machine = after({L::Admitted{}});
  for (int retry = 0; retry < L::most_retries; ++retry) {
    machine = after({L::RunnerAssigned{}, L::SpecSent{}}, machine);
    EXPECT_THAT(machine.on(killed), ElementsAre(Action::await_runner));
  }
  EXPECT_EQ(after({L::RunnerAssigned{}, killed}, machine).verdict(), Verdict::start_failed);
}

}  // namespace
}  // namespace entomb
