// What a farm of agents does: work as root on a Debian image, beside bubblewrap and podman.

#include <thread>

#include "bench/compare/compare.hpp"
#include "core/base/files.hpp"

namespace entomb::bench {
namespace {

constexpr const char* store_debian = R"(mkdir debian
tar -x --no-same-owner -f "$2" -C debian --exclude './dev/*'
"$1" image pull ./debian debian --state agents >/dev/null
rm -r debian)";

constexpr const char* sandboxes_by_command_line = R"(export ENTOMB_SOCKET=socket
for _ in $(seq "$2"); do
  box=$("$1" open --image debian --user root)
  for _ in {1..10}; do "$1" exec "$box" -- /usr/bin/true; done
  "$1" close "$box" >/dev/null
done)";

std::string agents_state() { return work_folder() + "/agents"; }

void run_whole_sandbox(Engine& engine) {
  const std::string sandbox = must(engine.open({.image = "debian", .user = "root"}));
  for (int command = 0; command < 10; ++command) run_true(engine, sandbox);
  if (!engine.close(sandbox).succeeded()) give_up("a sandbox did not close");
}

// These three return the seconds that have passed for each sandbox. The library's include its start and its clean-up.
double time_library(size_t at_once) {
  constexpr size_t each_thread = 50;
  const double elapsed = Samples().time([&] {
    const auto engine = must(Engine::create({.concurrency = at_once, .store = {agents_state()}}));
    std::vector<std::jthread> agents(at_once);
    for (std::jthread& agent : agents) {
      agent = std::jthread([&] {
        for (size_t i = 0; i < each_thread; ++i) run_whole_sandbox(*engine);
      });
    }
  });
  return elapsed / static_cast<double>(at_once * each_thread);
}

double time_command_line() {
  constexpr int count = 20;
  double elapsed = 0;
  with_server(agents_state(), [&] {
    elapsed =
        Samples().time([&] { shell(formatted("set -- {} {}; {}", ENTOMB_PROGRAM, count, sandboxes_by_command_line)); });
  });
  return elapsed / count;
}

double time_podman(size_t at_once) {
  const size_t count = std::max<size_t>(at_once, 3);
  shell(formatted("mkdir -p podman; PATH=$PATH:/usr/sbin '{}/podman.sh' \"$PWD/podman\" {} {} <'{}' >elapsed",
                  BENCH_FOLDER, count, at_once, DEBIAN_ROOT));
  return std::stod(must(read_file(work_folder() + "/elapsed"))) / static_cast<double>(count);
}

void podman_row(const std::string& measure, const Samples& entomb, const Samples& podman) {
  row(measure, milliseconds(entomb.percentile(50)), "podman " + milliseconds(podman.percentile(50)),
      formatted("{:.3f}x", entomb.percentile(50) / podman.percentile(50)));
}

void whole_sandbox_rows() {
  Samples library;
  Samples command_line;
  Samples podman;
  Samples library_at_once;
  Samples podman_at_once;
  for (int round = 0; round < 3; ++round) {
    library.add(time_library(1));
    command_line.add(time_command_line());
    podman.add(time_podman(1));
    library_at_once.add(time_library(16));
    podman_at_once.add(time_podman(16));
  }
  podman_row("open as root on an image, ten commands, close", library, podman);
  podman_row("the same, 16 at once, for each", library_at_once, podman_at_once);
  podman_row("the same, one at a time, from the command line through `serve`", command_line, podman);
}

}  // namespace

void compare_agents() {
  set_open_files();
  shell(formatted("set -- '{}' '{}'; {}", ENTOMB_PROGRAM, DEBIAN_ROOT, store_debian));
  const Request job{.argv = {"/usr/bin/true"}, .image = "debian", .user = "root"};
  rate_row(
      "sustained jobs as root on an image, 16 at once",
      [&](size_t count) { Rig({.concurrency = 16, .store = {agents_state()}}).run_many(job, count); }, "bubblewrap",
      [&](size_t count) { spawn_many(under_bubblewrap(job.argv), count, 16); });
  whole_sandbox_rows();
}

}  // namespace entomb::bench
