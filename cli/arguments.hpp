#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/result.hpp"

namespace entomb::cli {

// A command line, checked against its command's flags. Values are as typed.
struct Arguments {
  std::string command;
  std::map<std::string, std::vector<std::string>, std::less<>> flags;  // By long name. A switch has one empty value.
  std::vector<std::string> operands;
  std::string sandbox;  // Of exec: the id that comes before its argv.
  std::string help;     // If not empty, print this and do nothing else.

  [[nodiscard]] bool has(std::string_view flag) const { return flags.contains(flag); }
  [[nodiscard]] std::vector<std::string> all(std::string_view flag) const {
    const auto found = flags.find(flag);
    return found == flags.end() ? std::vector<std::string>() : found->second;
  }
  [[nodiscard]] std::optional<std::string> last(std::string_view flag) const {
    return has(flag) ? std::optional(all(flag).back()) : std::nullopt;
  }
};

Result<Arguments> parse_arguments(std::vector<std::string> words);

}  // namespace entomb::cli
