// Open sandboxes, through the library's Engine.
#include <thread>

#include "bench/compare/compare.hpp"

namespace entomb::bench {
namespace {

// The two sides take turns of 20 commands.
void command_row(const std::string& measure, Duration pause) {
  const auto engine = must(Engine::create({}));
  const std::string sandbox = must(engine->open());
  const std::function<void()> sides[] = {[&] { run_true(*engine, sandbox); }, [] { reap(spawn({"/usr/bin/true"})); }};
  std::array<Samples, 2> samples;
  for (size_t turn = 0; turn < 60; ++turn) {
    std::this_thread::sleep_for(10ms);
    for (int command = 0; command < 20; ++command) {
      std::this_thread::sleep_for(pause);
      samples[turn % 2].time(sides[turn % 2]);
    }
  }
  engine->close(sandbox);
  median_row(measure, samples[0], samples[1], "bare spawn");
}

void time_verdicts(Rig& rig, Samples& times) {
  const Request hog{.argv = {"/usr/bin/tail", "/dev/zero"}, .limits = {.memory = mebibytes(16)}};
  for (int job = 0; job < 20; ++job) times.time([&] { rig.run(hog, Verdict::memory_limit); });
}

}  // namespace

void run_true(Engine& engine, const std::string& sandbox) {
  if (!engine.exec(sandbox, {.argv = {"/usr/bin/true"}}).succeeded()) give_up("a command failed");
}

void compare_commands() {
  command_row("a command in an open sandbox, from C++: median", 10ms);
  command_row("the same, back to back", {});
}

void compare_crowd() {
  Rig rig({});
  Samples alone;
  Samples in_crowd;
  for (int round = 0; round < 3; ++round) {
    time_verdicts(rig, alone);
    const auto engine = must(Engine::create({.output_memory = gibibytes(8)}));
    for (int i = 0; i < 400; ++i) run_true(*engine, must(engine->open()));
    rig.idle(1s);
    time_verdicts(rig, in_crowd);
  }
  median_row("a job that passes its 16 MiB, beside 400 idle open sandboxes: median", in_crowd, alone, "beside none");
}

}  // namespace entomb::bench
