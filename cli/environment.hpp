#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace entomb::cli {

// A variable of the user's. One that is empty counts as unset, since `NAME= command` is how a shell turns one off.
inline std::optional<std::string> variable(const char* name) {
  const char* const value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace entomb::cli
