#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace entomb {

// Splits at blanks, with quotes and backslashes as a POSIX shell has them. Unlike wordexp(3), it expands nothing.
// Gives nothing if the text ends inside quotes, or in a backslash.
std::optional<std::vector<std::string>> split_words(std::string_view text);

}  // namespace entomb
