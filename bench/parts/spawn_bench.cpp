// Spawn latency and teardown throughput. Each iteration times a bare process and then a job, so that the ratio holds
// even when the machine's speed drifts.

#include <benchmark/benchmark.h>

#include "bench/rig.hpp"

namespace entomb::bench {
namespace {

using namespace std::chrono_literals;

void report(benchmark::State& state, const Samples& bare, const Samples& entomb) {
  state.counters["bare_ms"] = bare.percentile(50) * 1e3;
  state.counters["entomb_ms"] = entomb.percentile(50) * 1e3;
  state.counters["times_bare"] = entomb.percentile(50) / bare.percentile(50);
}

// From the request to the result. The argument says whether sandboxes are built ahead.
void spawn_latency(benchmark::State& state) {
  Rig rig({.build_ahead = state.range(0) != 0});
  Samples bare;
  Samples entomb;
  Samples to_exec;
  Samples command;
  Samples to_result;
  while (state.KeepRunning()) {
    rig.idle(10ms);
    bare.time([] { reap(spawn({"/usr/bin/true"})); });
    rig.idle(10ms);
    Usage usage;
    const double whole = entomb.time([&] { usage = rig.run({.argv = {"/usr/bin/true"}}).usage; });
    state.SetIterationTime(whole);
    to_exec.add(seconds(usage.setup));
    command.add(seconds(usage.wall));
    to_result.add(whole - seconds(usage.setup + usage.wall));
  }
  state.counters["to_exec_ms"] = to_exec.percentile(50) * 1e3;
  state.counters["command_ms"] = command.percentile(50) * 1e3;
  state.counters["to_result_ms"] = to_result.percentile(50) * 1e3;
  report(state, bare, entomb);
}
BENCHMARK(spawn_latency)
    ->ArgName("ahead")
    ->Arg(1)
    ->Arg(0)
    ->Iterations(300)
    ->UseManualTime()
    ->Unit(benchmark::kMillisecond);

// From cancelling sleeping jobs until every process is dead and every result is out.
void teardown(benchmark::State& state) {
  const auto count = static_cast<size_t>(state.range(0));
  const Request sleeper{.argv = {"/usr/bin/sleep", "999"}};
  Rig rig({.concurrency = count});
  Samples bare;
  Samples entomb;
  while (state.KeepRunning()) {
    std::vector<pid_t> sleepers(count);
    for (pid_t& pid : sleepers) pid = spawn(sleeper.argv);
    rig.idle(500ms);
    bare.time([&] { kill_all(sleepers); });
    rig.start(sleeper, count);
    rig.idle(500ms);
    state.SetIterationTime(entomb.time([&] { rig.cancel_all(); }));
    rig.idle(1s);
  }
  report(state, bare, entomb);
  state.SetItemsProcessed(state.iterations() * state.range(0));
}
BENCHMARK(teardown)->ArgName("jobs")->Arg(1000)->Iterations(3)->UseManualTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace entomb::bench
