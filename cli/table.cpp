#include "cli/table.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {

std::string table(std::vector<Row> rows) {
  std::vector<size_t> widths(rows.front().size());
  for (Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = row[i].empty() ? "-" : printable(row[i]);
      widths[i] = std::max(widths[i], std::min<size_t>(row[i].size(), 60));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) text += formatted("{:<{}}  ", row[i], widths[i]);
    text += row.back() + "\n";
  }
  return text;
}

void drop_if_empty(std::vector<Row>& rows, std::initializer_list<std::string_view> headings) {
  for (const std::string_view heading : headings) {
    const auto column = std::ranges::find(rows.front(), heading) - rows.front().begin();
    const auto is_filled = [&](const Row& row) { return !row.at(static_cast<size_t>(column)).empty(); };
    if (std::any_of(rows.begin() + 1, rows.end(), is_filled)) continue;
    for (Row& row : rows) row.erase(row.begin() + column);
  }
}

std::string table_of_members(const std::string& heading, const json::object& object,
                             std::string (*to_text)(const json::value&)) {
  std::vector<Row> rows{{heading, "VALUE"}};
  for (const auto& [name, value] : object) {
    if (!value.is_object()) {
      rows.push_back({name, to_text(value)});
      continue;
    }
    for (const auto& [inner_name, inner] : value.get_object())
      rows.push_back({std::string(name) + "." + std::string(inner_name), to_text(inner)});
  }
  return table(std::move(rows));
}

std::string cell(const json::value& object, std::string_view name) {
  const json::value* value = object.is_object() ? object.get_object().if_contains(name) : nullptr;
  if (value == nullptr || value->is_null()) return "";
  if (value->is_int64() && name.ends_with("_ns")) return time_text(value->get_int64());
  return value->is_string() ? printable(value->get_string()) : json_text(*value);
}

Result<> print(std::string_view text) {
  auto written = write_all(STDOUT_FILENO, text, "stdout");
  if (!written && written.error().system_error == EPIPE) return success();
  return written;
}

void say(std::string_view message) {
  (void)write_all(STDERR_FILENO, formatted("entomb: {}\n", printable(message)), "stderr");
}

std::string time_text(int64_t nanoseconds) {
  const time_t seconds = nanoseconds / 1'000'000'000;
  tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T", ::gmtime_r(&seconds, &parts))};
}

}  // namespace entomb::cli
