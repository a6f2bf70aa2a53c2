// Many jobs at once, the precision of limits, and checkouts.

#include <fstream>
#include <thread>

#include "bench/compare/compare.hpp"
#include "core/base/files.hpp"
#include "core/text/text.hpp"

namespace entomb::bench {
namespace {

const Argv sleeper{"/usr/bin/sleep", "999"};

double number_after(const char* file, const std::string& label) {
  const std::string text = must(read_file(file));
  return std::stod(text.substr(text.find(label) + label.size()));
}

// The share of all cores' time that was not idle.
double busy_share(Rig& rig, Duration period) {
  // In hundredths of a second. The kernel books a wait in io_uring as iowait, though the core is idle.
  const auto idle = [] {
    const auto ticks = split(must(read_file("/proc/stat")), ' ');
    return (std::stod(ticks.at(4)) + std::stod(ticks.at(5))) / 100;
  };
  const double before = idle();
  rig.idle(period);
  return std::max(0.0, 1 - (idle() - before) / (seconds(period) * std::thread::hardware_concurrency()));
}

std::vector<pid_t> spawn_sleepers(const Argv& argv, size_t count) {
  std::vector<pid_t> pids(count);
  for (pid_t& pid : pids) pid = spawn(argv);
  const auto asleep =
      formatted("until (($(cat /proc/[0-9]*/comm 2>/dev/null | grep -cx sleep) >= {})); do sleep .2; done", count);
  shell(asleep);
  std::this_thread::sleep_for(1s);
  return pids;
}

void idle_sandboxes_row() {
  constexpr int count = 1000;
  set_open_files();
  const auto engine = must(Engine::create({.output_memory = gibibytes(8)}));
  std::this_thread::sleep_for(3s);
  const double before = host_memory_in_use();
  for (int i = 0; i < count; ++i) run_true(*engine, must(engine->open()));
  std::this_thread::sleep_for(3s);
  row("1,000 idle open sandboxes that have each run a command: the machine's memory, each",
      formatted("{:.0f} KiB", (host_memory_in_use() - before) / count), "", "");
}

void idle_rows() {
  constexpr size_t count = 3000;
  std::this_thread::sleep_for(3s);
  const double empty = host_memory_in_use();
  const auto bare = spawn_sleepers(sleeper, count);
  const double bare_each = (host_memory_in_use() - empty) / count;
  Rig rig({.concurrency = count, .output_memory = gibibytes(8)});
  const double background = busy_share(rig, 10s);
  kill_all(bare);
  rig.idle(3s);
  const double host = host_memory_in_use();
  const double own = number_after("/proc/self/status", "RssAnon:");
  rig.start({.argv = sleeper, .limits = {.cpu = 10s}}, count);
  rig.idle(3s);
  row("3,000 idle jobs with a CPU limit: the supervisor's memory, each",
      formatted("{:.1f} KiB", (number_after("/proc/self/status", "RssAnon:") - own) / count), "", "");
  row("the same: the machine's memory beyond the command's own, each",
      formatted("{:.0f} KiB", (host_memory_in_use() - host) / count - bare_each), "", "");
  const double helpers_before = cpu_time_of("entomb-");
  const std::clock_t supervisor_before = std::clock();
  const double machine = busy_share(rig, 20s);
  const double supervisor = static_cast<double>(std::clock() - supervisor_before) / CLOCKS_PER_SEC;
  row("the same: the CPU of all of Entomb's processes, of one core",
      formatted("{:.1f}%", 100 * (supervisor + cpu_time_of("entomb-") - helpers_before) / 20), "", "");
  row("the same: the machine's CPU, of all cores", formatted("{:.1f}%", 100 * machine),
      formatted("bare processes {:.1f}%", 100 * background), "");
  rig.cancel_all();
}

// In seconds, until every result is out.
double time_to_cancel(size_t count) {
  Rig rig({.concurrency = count, .output_memory = gibibytes(8)});
  rig.start({.argv = sleeper}, count);
  rig.idle(1s);
  return Samples().time([&] { rig.cancel_all(); });
}

void cancel_row() {
  Samples ours;
  Samples theirs;
  for (int round = 0; round < 3; ++round) {
    ours.add(time_to_cancel(1000));
    const auto pids = spawn_sleepers(under_bubblewrap(sleeper), 1000);
    theirs.time([&] { kill_all(pids, true); });
  }
  median_row("cancel 1,000 sleeping jobs", ours, theirs, "bubblewrap");
}

// Ends some of `count` live jobs, each when the last one's result is out.
void end_singly(size_t count, Samples& times) {
  Rig rig({.concurrency = count, .output_memory = gibibytes(8)});
  rig.start({.argv = sleeper}, count);
  rig.idle(1s);
  for (int ended = 0; ended < 50; ++ended) times.time([&] { rig.cancel_oldest(); });
  rig.cancel_all();
}

void ending_rows() {
  Samples one_of_many;
  Samples one_of_few;
  Samples many;
  Samples few;
  for (int round = 0; round < 3; ++round) {
    end_singly(3000, one_of_many);
    end_singly(300, one_of_few);
    many.add(time_to_cancel(3000) / 3000);
    few.add(time_to_cancel(300) / 300);
  }
  median_row("ending one job among 3,000 that go on", one_of_many, one_of_few, "among 300");
  median_row("ending all 3,000 at once, for each", many, few, "all of 300");
}

// The supervisor admits what its fds allow, and queues the rest.
void live_jobs_row() {
  Rig rig({.concurrency = 10'000, .output_memory = gibibytes(32)}, 20'000);
  row("live jobs under `ulimit -n 20000`", std::to_string(rig.start({.argv = sleeper}, 10'000)), "", "");
  rig.cancel_all();
}

}  // namespace

// Free pages that wait on per-core lists would blur MemFree, so this adds up what is in use.
double host_memory_in_use() {
  double total = 0;
  for (const char* label : {"AnonPages:", "Shmem:", "Slab:", "KernelStack:", "PageTables:", "Percpu:"})
    total += number_after("/proc/meminfo", label);
  return total;
}

double cpu_time_of(std::string_view prefix) {
  double total = 0;
  for (const auto& process : std::filesystem::directory_iterator("/proc")) {
    const auto name = read_file(process.path() / "comm");
    const auto times = name && name.value().starts_with(prefix) ? read_file(process.path() / "schedstat") : "0";
    if (times) total += std::stod(times.value()) / 1e9;
  }
  return total;
}

void compare_scale() {
  idle_sandboxes_row();
  idle_rows();
  cancel_row();
  ending_rows();
  live_jobs_row();
}

void compare_limits() {
  Rig rig({.concurrency = 1002, .output_memory = gibibytes(8)});
  Samples overshoot;
  for (int round = 0; round < 5; ++round) {
    const Usage usage =
        rig.run({.argv = {"sh", "-c", "yes >/dev/null & yes >/dev/null"}, .limits = {.cpu = 1s}}, Verdict::cpu_limit)
            .usage;
    overshoot.add(seconds(usage.user + usage.system) - 1);
  }
  Samples drain;
  Samples cat;
  for (int round = 0; round < 5; ++round) {
    drain.time([&] { rig.run({.argv = {"dd", "if=/dev/zero", "bs=64K", "count=16384"}}); });
    cat.time([] { shell("dd if=/dev/zero bs=64K count=16384 status=none | cat >/dev/null"); });
  }
  rig.start({.argv = sleeper}, 1000);
  rig.start({.argv = {"yes"}}, 1);
  Samples lateness;
  for (int round = 0; round < 200; ++round) {
    lateness.add(seconds(
        rig.run({.argv = sleeper, .limits = {.wall = 20ms, .grace = 0s}}, Verdict::wall_limit).usage.wall - 20ms));
  }
  rig.cancel_all();
  row("deadline to death, with 1,000 live jobs and a flood: 99th percentile", milliseconds(lateness.percentile(99)), "",
      "");
  row("overshoot of a 1 s CPU limit, every core busy: worst of 5",
      formatted("{:.2f}%", 100 * overshoot.percentile(100)), "", "");
  row("draining output past its cap", formatted("{:.2f} GiB/s", 1 / drain.percentile(50)),
      formatted("`cat` {:.2f} GiB/s", 1 / cat.percentile(50)), times(cat.percentile(50) / drain.percentile(50)));
}

void compare_checkout() {
  const std::string repository = work_folder() + "/repository";
  for (int file = 0; file < 20'000; ++file) {
    const std::string folder = formatted("{}/{}", repository, file / 100);
    std::filesystem::create_directories(folder);
    std::ofstream(formatted("{}/{}.txt", folder, file)) << file << std::string(2000, 'x');
  }
  shell(
      "cd repository; git init -qb main; git add .; git -c user.name=b -c user.email=b@b -c gc.auto=0 commit -qm x; "
      "git gc -q; git rev-parse HEAD >../commit");
  const std::string commit(trim(must(read_file(work_folder() + "/commit"))));
  const std::string clone = "/dev/shm/" + std::filesystem::path(work_folder()).filename().string();
  Rig rig({});
  const std::pair<const char*, Repo> ways[] = {
      {"a cached checkout of 20,000 files, copied", {repository, "main"}},
      {"the same as an overlay, by commit id", {.url = repository, .ref = commit, .overlay = true}},
      {"the same by branch, which looks for uncommitted changes", {.url = repository, .ref = "main", .overlay = true}}};
  Samples git;
  std::array<Samples, std::size(ways)> ours;
  for (int round = 0; round < 7; ++round) {
    git.time([&] { shell("git clone -q repository " + clone); });
    std::filesystem::remove_all(clone);
    for (size_t i = 0; i < ours.size(); ++i) {
      rig.idle(200ms);
      ours[i].time([&] { rig.run({.argv = {"true"}, .repo = ways[i].second}); });
    }
  }
  for (size_t i = 0; i < ours.size(); ++i) {
    row(ways[i].first, milliseconds(ours[i].percentile(50)), "`git clone` to tmpfs " + milliseconds(git.percentile(50)),
        formatted("{:.3f}x", ours[i].percentile(50) / git.percentile(50)));
  }
}

}  // namespace entomb::bench
