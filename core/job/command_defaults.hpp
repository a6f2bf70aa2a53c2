#pragma once

#include <map>
#include <string>

namespace entomb {

// What a sandbox's image and user give its commands, unless they say otherwise.
struct CommandDefaults {
  std::map<std::string, std::string> env;
  std::string cwd;
};

}  // namespace entomb
