#pragma once

#include <set>

#include "sandbox/supervisor/spawn/launcher_process.hpp"
#include "tests/simulation/world.hpp"

namespace entomb::simulation {

constexpr const char* allowed_target = "203.0.113.7:443";
constexpr const char* denied_target = "denied.example.org:443";

// What a simulated command does. Its last argument is its number.
struct Script {
  enum class Kind { succeeds, fails, crashes, sleeps, ignores_sigterm, hogs_memory, burns_cpu, floods, is_missing };
  static constexpr uint64_t kind_count = 9;

  Kind kind;
  Duration length;
  int runs = 0;
  bool alive = false;
  std::string from_proxy;  // What it has read there, in a sandbox that has one.
};

// The far side of the launcher's socket: launchers and inits that speak sandbox/wire, and that fail and die.
struct Host {
  World& world;
  std::set<std::string>& reached;  // Names of what has happened at least once.
  std::string files;               // A folder, which stands for the workspace of every sandbox.
  std::vector<Script> scripts;
  std::set<uint64_t> groups;  // Built, and not yet released.

  Result<std::unique_ptr<Launcher>> start_launcher();
};

}  // namespace entomb::simulation
