#pragma once

#include <string>
#include <vector>

#include "core/base/result.hpp"

namespace entomb::cli {

using Row = std::vector<std::string>;

// Aligned columns, safe for a terminal. The first row is the heading.
std::string table(std::vector<Row> rows);

// Writes to stdout, blocking. A reader that has left is no error.
Result<> print(std::string_view text);

// "2026-01-31 12:00:00", in UTC.
std::string time_text(int64_t nanoseconds);

}  // namespace entomb::cli
