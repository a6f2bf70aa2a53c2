#pragma once

#include <filesystem>

#include "bench/rig.hpp"
#include "core/base/format.hpp"
#include "ring/embed/engine.hpp"

// Entomb beside a bare spawn, bubblewrap, runc and podman. Each group prints rows of one Markdown table.
namespace entomb::bench {

using namespace std::chrono_literals;
using Argv = std::vector<std::string>;

// For an emulated machine: the latency and throughput rows run fewer jobs.
inline bool is_brief = false;

void compare_latency();
void compare_throughput();
void compare_serial_parts();
void compare_commands();
void compare_agents();
void compare_crowd();
void compare_images();
void compare_layers();
void compare_builds();
void count_open_on_image();
void compare_warm();
void compare_partners();
void compare_scale();
void compare_limits();
void compare_checkout();
void compare_network();
void count_open_with_network();
void plot_concurrency();

void row(const std::string& measure, const std::string& entomb, const std::string& other, const std::string& ratio);
void median_row(const std::string& measure, const Samples& entomb, const Samples& other, const std::string& name);
// Each side is given a number of jobs to run. They take four turns each, and a turn includes its start and its
// clean-up.
void rate_row(const std::string& measure, const std::function<void(size_t)>& entomb, const std::string& name,
              const std::function<void(size_t)>& other);
// Each after a pause of 10 ms.
std::vector<Samples> take_turns(Rig& rig, const std::vector<std::function<void()>>& actions);
// Runs `true` in an open sandbox.
void run_true(Engine& engine, const std::string& sandbox);
// In KiB.
double host_memory_in_use();
// In seconds: that of the living processes whose names begin so.
double cpu_time_of(std::string_view prefix);
inline std::string milliseconds(double seconds) { return formatted("{:.2f} ms", seconds * 1e3); }
inline std::string times(double ratio) { return formatted("{:.2f}x", ratio); }

Argv under_bubblewrap(const Argv& command, const Argv& more_flags = {});
// Keeps `at_once` running until `count` have run.
void spawn_many(const Argv& argv, size_t count, size_t at_once);
void shell(const std::string& script);
// Runs `action` while `entomb serve` listens on the file "socket" in the work folder.
void with_server(const std::string& state, const std::function<void()>& action);

// A folder that any user can read, removed at the end.
const std::string& work_folder();

}  // namespace entomb::bench
