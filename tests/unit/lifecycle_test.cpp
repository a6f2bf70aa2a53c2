#include "core/job/lifecycle.hpp"

#include <gmock/gmock.h>

#include <set>

namespace entomb {
namespace {

using L = Lifecycle;
using Command = L::Command;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr Duration grace = std::chrono::seconds(1);

const std::vector<L::Event>& all_events() {
  static const std::vector<L::Event> events{L::Admitted{},
                                            L::SandboxAssigned{},
                                            L::Started{},
                                            L::TimerExpired{},
                                            L::CancelRequested{},
                                            L::OutputOverflowed{},
                                            L::Failed{Verdict::refused, {"code", "message"}},
                                            L::Ended{},
                                            L::Ended{.signaled = true, .unprompted = false},
                                            L::Ended{.signaled = true, .out_of_memory = true},
                                            L::Ended{.over_cpu = true},
                                            L::Ended{.over_wall = true},
                                            L::Ended{.failure = L::Failed{Verdict::start_failed, {"code", "message"}}},
                                            L::Vanished{},
                                            L::Collected{}};
  return events;
}

// What the world knows, kept apart from the machine.
struct World {
  bool alive = false;
  bool ever_staged = false;
  bool timer_armed = false;
  bool killed = false;
  bool collecting = false;
  bool finished = false;
  auto operator<=>(const World&) const = default;

  void observe(const L::Event& event) {
    if (std::holds_alternative<L::Ended>(event) || std::holds_alternative<L::Vanished>(event)) alive = false;
    if (std::holds_alternative<L::TimerExpired>(event)) timer_armed = false;
  }

  void obey(Command command) {
    EXPECT_FALSE(finished) << "a command after the result";
    if (command == Command::stage) {
      EXPECT_FALSE(std::exchange(ever_staged, true)) << "run twice";
      alive = true;
    }
    const bool signals = command == Command::terminate || command == Command::kill;
    const bool concludes = command == Command::collect || command == Command::finish;
    EXPECT_FALSE(signals && !alive) << "a signal with no process to take it";
    EXPECT_FALSE(concludes && alive) << "a result while a process lives";
    timer_armed |= command == Command::arm_setup_timer || command == Command::arm_wall_timer ||
                   command == Command::arm_grace_timer;
    EXPECT_FALSE(command == Command::stop_collecting && !collecting);
    killed |= command == Command::kill;
    collecting |= command == Command::collect;
    finished |= command == Command::finish;
  }
};

using Seen = std::set<std::tuple<L::Phase, std::optional<Verdict>, bool, World>>;

// Tries every event in every state that can be reached, which covers every order of events, of any length.
void explore(const L& machine, const World& world, Seen& seen) {
  if (!seen.emplace(machine.phase(), machine.verdict(), machine.was_cancelled(), world).second) return;
  EXPECT_TRUE(!world.alive || world.timer_armed || world.killed) << "a live job that nothing will end";
  EXPECT_EQ(world.finished, machine.phase() == L::Phase::done);
  EXPECT_TRUE(!world.finished || machine.verdict());
  for (const L::Event& event : all_events()) {
    L next = machine;
    World after = world;
    after.observe(event);
    for (const Command command : next.on(event)) after.obey(command);
    EXPECT_TRUE(!(world.collecting || world.finished) || next.verdict() == machine.verdict())
        << "a final verdict changed";
    explore(next, after, seen);
  }
}

L running() {
  L machine(grace);
  for (const L::Event& event : {L::Event(L::Admitted{}), {L::SandboxAssigned{}}, {L::Started{}}})
    (void)machine.on(event);
  return machine;
}

std::optional<Verdict> verdict_after(const std::vector<L::Event>& events) {
  L machine = running();
  for (const L::Event& event : events) (void)machine.on(event);
  return machine.verdict();
}

TEST(Lifecycle, EveryOrderOfEventsKeepsThePromises) {
  for (const Duration period : {Duration(), grace}) {
    Seen seen;
    explore(L(period), {}, seen);
    std::set<std::optional<Verdict>> verdicts;
    for (const auto& [phase, verdict, cancelled, world] : seen) {
      if (world.finished) verdicts.insert(verdict);
    }
    EXPECT_EQ(verdicts.size(), std::size(verdict_names));
  }
}

TEST(Lifecycle, DeadlineTerminatesThenKills) {
  L machine = running();
  EXPECT_THAT(machine.on(L::TimerExpired{}), ElementsAre(Command::terminate, Command::arm_grace_timer));
  EXPECT_THAT(machine.on(L::CancelRequested{}), IsEmpty());
  EXPECT_THAT(machine.on(L::TimerExpired{}), ElementsAre(Command::kill));
  EXPECT_THAT(machine.on(L::Ended{.unprompted = false}), ElementsAre(Command::collect));
  EXPECT_EQ(machine.verdict(), Verdict::wall_limit);
}

TEST(Lifecycle, CancelThatOvertakesTheStartReportStillGivesGrace) {
  L machine(grace);
  (void)machine.on(L::Admitted{});
  (void)machine.on(L::SandboxAssigned{});
  EXPECT_THAT(machine.on(L::CancelRequested{}), ElementsAre(Command::terminate, Command::arm_grace_timer));
  EXPECT_THAT(machine.on(L::Started{}), IsEmpty());
}

TEST(Lifecycle, TheFirstRealCauseWins) {
  const L::Ended stopped{.signaled = true, .unprompted = false, .out_of_memory = true};
  EXPECT_EQ(verdict_after({L::CancelRequested{}, L::TimerExpired{}, stopped}), Verdict::cancelled);
  EXPECT_EQ(verdict_after({L::OutputOverflowed{}, L::CancelRequested{}, L::Ended{}}), Verdict::output_limit);
  EXPECT_EQ(verdict_after({L::CancelRequested{}, L::Ended{}}), Verdict::exited);
  EXPECT_EQ(verdict_after({L::TimerExpired{}, L::Ended{}}), Verdict::exited);
  EXPECT_EQ(verdict_after({L::Ended{.over_wall = true}}), Verdict::wall_limit);
  EXPECT_EQ(verdict_after({L::Ended{.out_of_memory = true}}), Verdict::memory_limit);
  EXPECT_EQ(verdict_after({L::Vanished{}}), Verdict::lost);
  EXPECT_EQ(verdict_after({L::TimerExpired{}, L::Vanished{}}), Verdict::lost);
}

TEST(Lifecycle, CancelStopsTheCollectingThatIsUnderWayAndKeepsTheVerdict) {
  L machine = running();
  EXPECT_THAT(machine.on(L::Ended{}), ElementsAre(Command::collect));
  EXPECT_THAT(machine.on(L::CancelRequested{}), ElementsAre(Command::arm_wrap_up_timer));
  EXPECT_THAT(machine.on(L::CancelRequested{}), IsEmpty());
  EXPECT_THAT(machine.on(L::TimerExpired{}), ElementsAre(Command::stop_collecting));
  EXPECT_THAT(machine.on(L::Collected{}), ElementsAre(Command::finish));
  EXPECT_EQ(machine.verdict(), Verdict::exited);
}

TEST(Lifecycle, FilesOfACancelledJobAreCollectedUntilItIsCancelledAgain) {
  L machine = running();
  (void)machine.on(L::CancelRequested{});
  EXPECT_THAT(machine.on(L::CancelRequested{}), IsEmpty());
  EXPECT_THAT(machine.on(L::Ended{.unprompted = false}), ElementsAre(Command::collect));
  EXPECT_THAT(machine.on(L::CancelRequested{}), ElementsAre(Command::arm_wrap_up_timer));
}

}  // namespace
}  // namespace entomb
