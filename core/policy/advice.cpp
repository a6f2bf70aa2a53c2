#include "core/policy/advice.hpp"

#include <climits>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// A backtick is escaped too, since it would seem to end the advice.
std::string toml_string(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    if (byte == '`') {
      escaped += "\\u0060";
      continue;
    }
    if (byte == '"' || byte == '\\') escaped += '\\';
    escaped += byte;
  }
  return '"' + escaped + '"';
}

}  // namespace

// A URL may hold no backslash, so brackets do the escaping.
std::string literal_glob(std::string_view text) {
  std::string glob;
  for (const char byte : text) {
    if (byte == '*' || byte == '?' || byte == '[') {
      glob += {'[', byte, ']'};
      continue;
    }
    if (byte == '\\') glob += '\\';
    glob += byte;
  }
  return glob;
}

std::string advise_setting(const PolicyPlace& place, std::string_view value) {
  if (place.has_key) return formatted("set `{} = {}` in {}", place.key, value, place.table);
  return formatted("add `{} = {}` to {}", place.key, value, place.table);
}

std::string advise_member(const PolicyPlace& place, std::string_view name, std::string_view value) {
  if (place.has_key) return formatted("set `{} = {}` in `{}` in {}", name, value, place.key, place.table);
  return formatted("add `{}.{} = {}` to {}", place.key, name, value, place.table);
}

std::string advise_item(const PolicyPlace& place, std::string_view item) {
  if (item.size() > PATH_MAX || printable(item) != item)
    return formatted("that takes an item of `{}` in {}", place.key, place.table);
  if (place.has_key) return formatted("add `{}` to `{}` in {}", toml_string(item), place.key, place.table);
  return formatted("add `{} = [{}]` to {}", place.key, toml_string(item), place.table);
}

}  // namespace entomb
