// Latency and throughput. The contestants take turns, so that a drift in the machine's speed falls on all.

#include <csignal>
#include <fstream>

#include "bench/compare/compare.hpp"
#include "core/base/files.hpp"

namespace entomb::bench {
namespace {

const Argv nothing{"/usr/bin/true"};

// Each after a pause of 10 ms.
std::vector<Samples> take_turns(Rig& rig, const std::vector<std::function<void()>>& actions) {
  std::vector<Samples> samples(actions.size());
  for (int round = -10; round < 300; ++round) {
    for (size_t i = 0; i < actions.size(); ++i) {
      rig.idle(10ms);
      round < 0 ? actions[i]() : static_cast<void>(samples[i].time(actions[i]));
    }
  }
  return samples;
}

// 10,000 jobs each, in four turns. A turn of Entomb's includes its start and its clean-up.
void rate_row(const std::string& measure, const std::function<void(size_t)>& entomb, const std::string& name,
              const std::function<void(size_t)>& other) {
  constexpr size_t turn = 2500;
  Samples unused;
  double ours = 0;
  double theirs = 0;
  for (int round = 0; round < 4; ++round) {
    ours += unused.time([&] { entomb(turn); });
    theirs += unused.time([&] { other(turn); });
  }
  row(measure, formatted("{:.0f}/s", 4 * turn / ours), formatted("{} {:.0f}/s", name, 4 * turn / theirs),
      times(theirs / ours));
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

}  // namespace

void compare_latency() {
  Rig rig({});
  const auto plain = take_turns(rig, {[&] { rig.run({.argv = nothing}); }, [] { reap(spawn(nothing)); },
                                      [] { reap(spawn(under_bubblewrap(nothing))); },
                                      [] { reap(spawn({ENTOMB_PROGRAM, "run", "--", nothing[0]})); }});
  median_row("request to result, a sandbox ready: median", plain[0], plain[2], "bubblewrap");
  median_row("the same", plain[0], plain[1], "bare spawn");
  row("the same: 99th percentile", milliseconds(plain[0].percentile(99)), "bubblewrap's median",
      times(plain[0].percentile(99) / plain[2].percentile(50)));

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

void compare_throughput() {
  const auto batch = [](size_t count) { run_batch(count, false, {"-j", "16"}); };
  rate_row("10,000 jobs, 16 at once", batch, "bubblewrap",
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
  const pid_t server = spawn(
      {ENTOMB_PROGRAM, "serve", "-j", "16", "--socket", socket, "--state", work_folder() + "/state"}, "/dev/null");
  shell("for i in {1..500}; do [ -S socket ] || sleep .01; done");
  rate_row(
      "the same through `serve`, with keys and durable records",
      [&](size_t count) { run_batch(count, true, {"--socket", socket, "-j", "64"}); }, "`batch`", batch);
  ::kill(server, SIGTERM);
  reap(server);
}

}  // namespace entomb::bench
