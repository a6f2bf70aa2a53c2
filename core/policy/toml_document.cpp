#include "core/policy/toml_document.hpp"

#include "core/base/format.hpp"
#include "core/policy/toml_library.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// The parser bounds the nesting of values, but not that of dotted keys, and frees both by recursion.
Result<> check_dots(std::string_view text) {
  constexpr size_t most_dots = 500;
  size_t line = 1;
  size_t dots = 0;
  for (const char byte : text) {
    if (byte == '\n') ++line, dots = 0;
    if (byte == '.' && ++dots > most_dots)
      return make_error(ErrorCode::invalid_policy,
                        "line {}: it has more than {} dots; give a long list one item a line", line, most_dots);
  }
  return success();
}

json::value convert(const toml::node& node, const std::string& path, TomlDocument& document) {
  if (path.size() > 1024) return json::array({json::array()});  // No field lies so deep, and none takes this.
  document.lines[path] = node.source().begin.line;
  if (const auto* table = node.as_table()) {
    json::object object;
    for (const auto& [key, child] : *table) {
      object[key.str()] = convert(child, (path.empty() ? "" : path + ".") + printable(key.str()), document);
    }
    return object;
  }
  if (const auto* items = node.as_array()) {
    json::array list;
    for (const auto& item : *items) list.push_back(convert(item, formatted("{}[{}]", path, list.size()), document));
    return list;
  }
  if (const auto* text = node.as_string()) return json::string(text->get());
  if (const auto* integer = node.as_integer()) return integer->get();
  if (const auto* number = node.as_floating_point()) return number->get();
  if (const auto* truth = node.as_boolean()) return truth->get();
  return json::array({json::array()});  // A date or a time, which no field takes; nor does any take this.
}

}  // namespace

size_t TomlDocument::line_of(const Error& error) const {
  size_t line = 1;
  for (const auto& [path, at] : lines) {
    if (error.is_about(path)) line = at;
  }
  return line;
}

Result<TomlDocument> parse_toml(std::string_view text) {
  ENTOMB_TRY(check_dots(text));
  const toml::parse_result parsed = toml::parse(text);
  if (!parsed) {
    return make_error(ErrorCode::invalid_policy, "line {}: {}", parsed.error().source().begin.line,
                      printable(parsed.error().description()));
  }
  TomlDocument document;
  document.value = convert(parsed.table(), "", document);
  return document;
}

}  // namespace entomb
