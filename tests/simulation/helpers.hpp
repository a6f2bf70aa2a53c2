#pragma once

#include <optional>

#include "tests/simulation/host.hpp"

namespace entomb::simulation {

// What a runner was told to execute.
struct Program {
  std::vector<std::string> argv;
  std::string draft;  // The host folder that its sandbox may write to, if any.
};

struct HelperReply {
  std::string task;  // Such as "image.sh fetch".
  std::string output;
  int exit_code = 0;
};

// What git.sh, image.sh or the maker of a template would answer. There is none for any other program.
std::optional<HelperReply> reply_as_helper(const Program& program, World& world);

}  // namespace entomb::simulation
