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

// The hog's own limit is out of reach, so it meets the one that it shares with the idle sandboxes.
void time_hogs_beside(int idle_sandboxes, Samples& times) {
  const auto engine = must(Engine::create({.output_memory = gibibytes(8), .total_memory = mebibytes(320)}));
  for (int i = 0; i < idle_sandboxes; ++i) run_true(*engine, must(engine->open()));
  std::this_thread::sleep_for(2s);
  const Request hog{.argv = {"dd", "if=/dev/zero", "of=/dev/null", "bs=1G"}, .limits = {.memory = gibibytes(2)}};
  for (int job = 0; job < 3; ++job) {
    times.time([&] {
      if (engine->run(hog).verdict != Verdict::lost) give_up("a hog was not killed at the total");
    });
  }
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
  set_open_files();
  Samples alone;
  Samples in_crowd;
  for (int round = 0; round < 3; ++round) {
    time_hogs_beside(0, alone);
    time_hogs_beside(400, in_crowd);
  }
  median_row("a job that runs out of a total of 320 MiB, beside 400 idle open sandboxes", in_crowd, alone,
             "beside none");
}

}  // namespace entomb::bench
