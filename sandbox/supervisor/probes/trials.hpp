#pragma once

#include <optional>
#include <string_view>
#include <vector>

// Each trial takes one part of building a sandbox by itself, in a child that exits at once. A job stops at the first
// part that fails; these show the rest. Call them while the process has one thread.
namespace entomb::trials {

// The system call, or the file in /proc, that failed.
struct Obstacle {
  std::string_view call;
  int error = 0;
};
using Outcome = std::optional<Obstacle>;

// `kind` is a CLONE_NEW flag. All kinds are made inside a user namespace, so they need that one to work.
Outcome make_namespace(int kind);
// Needs the user, mount and PID namespaces.
Outcome mount_proc();
Outcome load_filter();

// Whether these calls get to the kernel at all. Each must do nothing with the arguments -1, 0, 0...
using Call = std::pair<std::string_view, long>;
Outcome reach(const std::vector<Call>& calls);

}  // namespace entomb::trials
