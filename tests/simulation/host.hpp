#pragma once

#include <set>

#include "sandbox/supervisor/spawn/launcher_process.hpp"
#include "tests/simulation/world.hpp"

namespace entomb::simulation {

// What a simulated command does. Its job's argv[0] is its number.
struct Script {
  enum class Kind { exits, crashes, sleeps, ignores_sigterm, hogs_memory, burns_cpu, floods, is_missing };
  static constexpr uint64_t kind_count = 8;

  Kind kind;
  Duration length;
  int runs = 0;
  bool alive = false;
};

// The far side of the launcher's socket: launchers and inits that speak sandbox/wire, and that fail and die.
struct Host {
  World& world;
  std::string files;  // A folder, which stands for the workspace of every sandbox.
  std::vector<Script> scripts;
  std::set<uint64_t> groups;  // Built, and not yet released.

  Result<std::unique_ptr<Launcher>> start_launcher();
};

}  // namespace entomb::simulation
