#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include "bench/compare/compare.hpp"

namespace entomb::bench {

void row(const std::string& measure, const std::string& entomb, const std::string& other, const std::string& ratio) {
  std::cout << formatted("| {} | {} | {} | {} |\n", measure, entomb, other, ratio) << std::flush;
}

void median_row(const std::string& measure, const Samples& entomb, const Samples& other, const std::string& name) {
  row(measure, milliseconds(entomb.percentile(50)), name + " " + milliseconds(other.percentile(50)),
      times(entomb.percentile(50) / other.percentile(50)));
}

void rate_row(const std::string& measure, const std::function<void(size_t)>& entomb, const std::string& name,
              const std::function<void(size_t)>& other) {
  const size_t turn = is_brief ? 100 : 2500;
  const auto count = static_cast<double>(4 * turn);
  Samples unused;
  double ours = 0;
  double theirs = 0;
  for (int round = 0; round < 4; ++round) {
    ours += unused.time([&] { entomb(turn); });
    theirs += unused.time([&] { other(turn); });
  }
  row(measure, formatted("{:.0f}/s", count / ours), formatted("{} {:.0f}/s", name, count / theirs),
      times(theirs / ours));
}

std::vector<Samples> take_turns(Rig& rig, const std::vector<std::function<void()>>& actions) {
  std::vector<Samples> samples(actions.size());
  for (int round = -10; round < (is_brief ? 60 : 300); ++round) {
    for (size_t i = 0; i < actions.size(); ++i) {
      rig.idle(10ms);
      round < 0 ? actions[i]() : static_cast<void>(samples[i].time(actions[i]));
    }
  }
  return samples;
}

Argv under_bubblewrap(const Argv& command, const Argv& more_flags) {
  Argv argv{"/usr/bin/bwrap", "--unshare-all", "--die-with-parent",
            "--new-session",  "--clearenv",    "--ro-bind",
            "/usr",           "/usr",          "--symlink",
            "usr/lib",        "/lib",          "--symlink",
            "usr/lib64",      "/lib64",        "--proc",
            "/proc",          "--dev",         "/dev",
            "--tmpfs",        "/tmp",          "--tmpfs",
            "/workspace"};
  argv.insert(argv.end(), more_flags.begin(), more_flags.end());
  argv.insert(argv.end(), command.begin(), command.end());
  return argv;
}

void spawn_many(const Argv& argv, size_t count, size_t at_once) {
  for (size_t started = 0, ended = 0; ended < count;) {
    if (started < count && started - ended < at_once) {
      spawn(argv);
      ++started;
    } else {
      reap(0);  // Any child in this process group, which a supervisor's keeper is not.
      ++ended;
    }
  }
}

void shell(const std::string& script) {
  reap(spawn({"/bin/bash", "-ec", "cd " + work_folder() + "; export PATH=/usr/bin; " + script}));
}

void with_server(const std::string& state, const std::function<void()>& action) {
  const pid_t server = spawn(
      {ENTOMB_PROGRAM, "serve", "-j", "16", "--socket", work_folder() + "/socket", "--state", state}, "/dev/null");
  shell("for i in {1..500}; do [ -S socket ] || sleep .01; done");
  action();
  ::kill(server, SIGTERM);
  reap(server);
}

const std::string& work_folder() {
  static const std::string folder = [] {
    std::string name = "/var/tmp/entomb-bench-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr || ::chmod(name.c_str(), 0755) < 0)
      give_up("cannot make a folder in /var/tmp");
    return name;
  }();
  return folder;
}

}  // namespace entomb::bench

int main(int argc, char** argv) {
  namespace bench = entomb::bench;
  // The groups that keep many sandboxes alive come last, since they leave the kernel slower at making memory cgroups.
  const std::pair<std::string, void (*)()> groups[] = {{"latency", bench::compare_latency},
                                                       {"throughput", bench::compare_throughput},
                                                       {"serial", bench::compare_serial_parts},
                                                       {"open", bench::compare_commands},
                                                       {"agents", bench::compare_agents},
                                                       {"checkout", bench::compare_checkout},
                                                       {"network", bench::compare_network},
                                                       {"plot", bench::plot_concurrency},
                                                       {"images", bench::compare_images},
                                                       {"layers", bench::compare_layers},
                                                       {"builds", bench::compare_builds},
                                                       {"warm", bench::compare_warm},
                                                       {"partners", bench::compare_partners},
                                                       {"crowd", bench::compare_crowd},
                                                       {"limits", bench::compare_limits},
                                                       {"most-open", bench::count_open_on_image},
                                                       {"most-networks", bench::count_open_with_network},
                                                       {"scale", bench::compare_scale}};
  bench::Argv chosen(argv + 1, argv + argc);
  bench::is_brief = std::erase(chosen, "--brief") > 0;
  for (const std::string& name : chosen) {
    if (std::ranges::count(groups, name, [](const auto& group) { return group.first; }) == 0) {
      bench::give_up("no such group; docs/performance.md lists them");
    }
  }
  bench::row("measure", "Entomb", "beside", "ratio");
  bench::row("---", "---", "---", "---");
  for (const auto& [name, run] : groups) {
    if (chosen.empty() || std::ranges::count(chosen, name) > 0) run();
  }
  std::filesystem::remove_all(bench::work_folder());
}
