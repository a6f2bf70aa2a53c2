// Open sandboxes, through the library's Engine.
#include <thread>

#include "bench/compare/compare.hpp"
#include "ring/embed/engine.hpp"

namespace entomb::bench {
namespace {

void run_true(Engine& engine, const std::string& sandbox) {
  if (!engine.exec(sandbox, {.argv = {"/usr/bin/true"}}).succeeded()) give_up("a command failed");
}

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

void idle_sandboxes_row() {
  constexpr int count = 1000;
  const auto engine = must(Engine::create({.output_memory = gibibytes(8)}));
  std::this_thread::sleep_for(3s);
  const double before = host_memory_in_use();
  for (int i = 0; i < count; ++i) run_true(*engine, must(engine->open()));
  std::this_thread::sleep_for(3s);
  row("1,000 idle open sandboxes that have each run a command: the machine's memory, each",
      formatted("{:.0f} KiB", (host_memory_in_use() - before) / count), "", "");
}

}  // namespace

void compare_commands() {
  set_open_files();
  command_row("a command in an open sandbox, from C++: median", 10ms);
  command_row("the same, back to back", {});
  idle_sandboxes_row();
}

}  // namespace entomb::bench
