#pragma once

#include <map>

#include "core/text/json.hpp"

namespace entomb {

// TOML as JSON, so that the readers of requests serve it too.
struct TomlDocument {
  json::value value;
  std::map<std::string, size_t> lines;  // By a field's path.

  // That of the innermost field that the error is about.
  [[nodiscard]] size_t line_of(const Error& error) const;
};

Result<TomlDocument> parse_toml(std::string_view text);

}  // namespace entomb
