// The supervisor's own work for a job, apart from the kernel's.

#include <benchmark/benchmark.h>
#include <sys/eventfd.h>

#include "bench/rig.hpp"
#include "core/job/request_json.hpp"
#include "core/job/result_json.hpp"

namespace entomb::bench {
namespace {

void loop_poll(benchmark::State& state) {
  const auto loop = must(Loop::create());
  const Fd ready(::eventfd(1, EFD_CLOEXEC));
  while (state.KeepRunning()) {
    const Pending readable = loop->when_readable(ready.get(), [] {});
    loop->turn();
  }
}
BENCHMARK(loop_poll);

void loop_timer(benchmark::State& state) {
  const auto loop = must(Loop::create());
  while (state.KeepRunning()) loop->after(std::chrono::hours(1), [] {}).reset();
}
BENCHMARK(loop_timer);

void request_parsing(benchmark::State& state) {
  while (state.KeepRunning()) {
    Request request;
    if (!parse_request(R"({"argv": ["make", "test"], "env": {"CI": "1"}, "limits": {"wall": "60s"}})", request))
      give_up("parsing");
    benchmark::DoNotOptimize(must(Submission::make(std::move(request), "secret")));
  }
}
BENCHMARK(request_parsing);

void result_writing(benchmark::State& state) {
  const JobResult result = result_for({});
  while (state.KeepRunning()) benchmark::DoNotOptimize(json_line(to_json(result)));
}
BENCHMARK(result_writing);

}  // namespace
}  // namespace entomb::bench
