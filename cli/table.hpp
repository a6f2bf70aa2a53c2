#pragma once

#include <string>
#include <vector>

#include "core/text/json.hpp"

namespace entomb::cli {

using Row = std::vector<std::string>;

// Aligned columns, safe for a terminal. The first row is the heading.
std::string table(std::vector<Row> rows);

// Removes those of these columns that have nothing beneath their heading.
void drop_if_empty(std::vector<Row>& rows, std::initializer_list<std::string_view> headings);

// A row for each member, and for each member of a member, as "outer.inner".
std::string table_of_members(const std::string& heading, const json::object& object,
                             std::string (*to_text)(const json::value&));

// A member of an object, as text. A time in nanoseconds becomes a date.
std::string cell(const json::value& object, std::string_view name);

// Writes to stdout, blocking. A reader that has left is no error.
Result<> print(std::string_view text);

// One line of Entomb's own on stderr, blocking.
void say(std::string_view message);

// "2026-01-31 12:00:00", in UTC.
std::string time_text(int64_t nanoseconds);

}  // namespace entomb::cli
