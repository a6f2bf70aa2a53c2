// Latency and throughput. The contestants take turns, so that a drift in the machine's speed falls on all.

#include <fstream>

#include "bench/compare/compare.hpp"
#include "core/base/files.hpp"

namespace entomb::bench {
namespace {

const Argv nothing{"/usr/bin/true"};

double thread_cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

void run_batch(size_t count, bool keyed, Argv flags) {
  static size_t keys = 0;
  const std::string file = work_folder() + "/jobs";
  std::ofstream lines(file);
  for (size_t i = 0; i < count; ++i)
    lines << R"({"argv": ["/usr/bin/true"])" << (keyed ? formatted(R"(, "key": "{}")", ++keys) : "") << "}\n";
  lines.close();
  flags.insert(flags.begin(), {ENTOMB_PROGRAM, "batch", file});
  reap(spawn(flags, "/dev/null"));
}

// Each job has limits, or writes bytes, that no job before it had.
void variant_rows(Rig& rig) {
  uint64_t serial = 0;
  const auto limited = [&] {
    const Size size = mebibytes(64 + ++serial);
    rig.run({.argv = nothing, .limits = {.memory = size, .pids = serial, .workspace = size, .files = 100 + serial}});
  };
  const auto writing = [&](const Argv& collect) {
    rig.run({.argv = {"/usr/bin/dash", "-c", formatted("echo {} >out", ++serial)}, .collect = collect});
  };
  const auto limits = take_turns(rig, {limited, [&] { rig.run({.argv = nothing}); }});
  median_row("every request with different limits: median", limits[0], limits[1], "default limits");
  const auto files = take_turns(rig, {[&] { writing({"out"}); }, [&] { writing({}); }});
  median_row("collecting one small file: median", files[0], files[1], "without");
}

}  // namespace

void compare_latency() {
  Rig rig({.store = {work_folder() + "/collected"}});
  const auto plain = take_turns(rig, {[&] { rig.run({.argv = nothing}); }, [] { reap(spawn(nothing)); },
                                      [] { reap(spawn(under_bubblewrap(nothing))); },
                                      [] { reap(spawn({ENTOMB_PROGRAM, "run", "--", nothing[0]})); }});
  median_row("request to result, a sandbox ready: median", plain[0], plain[2], "bubblewrap");
  median_row("the same", plain[0], plain[1], "bare spawn");
  row("the same: 99th percentile", milliseconds(plain[0].percentile(99)), "bubblewrap's median",
      times(plain[0].percentile(99) / plain[2].percentile(50)));

  variant_rows(rig);

  shell("mkdir data; cp /usr/bin/true program; truncate -s 1M program; echo 3 4 >stdin");
  const std::string data = work_folder() + "/data";
  const std::string program = work_folder() + "/program";
  const Request request{.argv = {"./program"},
                        .standard_input = Bytes{"3 4\n"},
                        .inputs = {{HostPath{program}}},
                        .mounts = {{data, "/opt/data"}}};
  const auto real = take_turns(
      rig, {[&] { rig.run(request); },
            [&] {
              const Fd file(::open(program.c_str(), O_RDONLY));
              const Argv flags{
                  "--ro-bind",         data, "/opt/data", "--perms", "755", "--file", std::to_string(file.get()),
                  "/workspace/program"};
              reap(spawn(under_bubblewrap({"/workspace/program"}, flags), (work_folder() + "/stdin").c_str()));
            }});
  median_row("with a mount, a 1 MiB executable input and stdin: median", real[0], real[1], "bubblewrap");
  median_row("`entomb run -- true`, the whole process: median", plain[3], plain[2], "bubblewrap");
}

// The loop and the launcher are one thread each, so the busier of them caps a host with many cores. Here the loop
// sleeps and wakes for nearly every event. One that is at its cap has fallen behind, and finds many events in each
// turn, so it is also timed with a lag.
void compare_serial_parts() {
  constexpr size_t count = 5000;
  Rig rig({.concurrency = 16});
  rig.run_many({.argv = nothing}, count / 10);
  const auto time_in_loop = [&](Duration lag) {
    const double before = thread_cpu_time();
    rig.run_many({.argv = nothing}, count, lag);
    return (thread_cpu_time() - before) / count;
  };
  const double launcher_before = cpu_time_of("entomb-launcher");
  const double keeping_up = time_in_loop({});
  const double launcher = (cpu_time_of("entomb-launcher") - launcher_before) / count;
  const double behind = time_in_loop(std::chrono::milliseconds(5));
  const auto serial_row = [](const std::string& measure, double time) {
    row(measure, formatted("{:.0f} µs", time * 1e6), formatted("a cap of {:.0f}/s (derived)", 1 / time), "");
  };
  serial_row("a job's CPU time in the loop's thread, which keeps up", keeping_up);
  serial_row("the same when the loop is 5 ms behind", behind);
  row("the same in the launcher", formatted("{:.0f} µs", launcher * 1e6), "", "");
}

void compare_throughput() {
  const auto batch = [](size_t count) { run_batch(count, false, {"-j", "16"}); };
  rate_row("sustained jobs, 16 at once", batch, "bubblewrap",
           [](size_t count) { spawn_many(under_bubblewrap(nothing), count, 16); });

  const std::string program = work_folder() + "/use_loopback";
  std::filesystem::copy_file(LOOPBACK_PROGRAM, program);
  rate_row(
      "the same, every job using its loopback",
      [&](size_t count) {
        Rig({.concurrency = 16}).run_many({.argv = {"/opt/job"}, .mounts = {{program, "/opt/job"}}}, count);
      },
      "bubblewrap",
      [&](size_t count) { spawn_many(under_bubblewrap({"/opt/job"}, {"--ro-bind", program, "/opt/job"}), count, 16); });

  const std::string socket = work_folder() + "/socket";
  with_server(work_folder() + "/state", [&] {
    rate_row(
        "the same through `serve`, with keys and durable records",
        [&](size_t count) { run_batch(count, true, {"--socket", socket, "-j", "64"}); }, "`batch`", batch);
  });
}

}  // namespace entomb::bench
