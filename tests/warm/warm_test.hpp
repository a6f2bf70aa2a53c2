#pragma once

#include "core/base/format.hpp"
#include "tests/support/system_test.hpp"

namespace entomb::test {

// A batch line. `fields` are more members.
inline std::string python_line(const Words& argv, std::string_view fields = {}) {
  std::string list;
  for (const std::string& word : argv) list += (list.empty() ? "" : ", ") + as_json(word);
  return formatted("{{\"argv\": [{}]{}{}}}\n", list, fields.empty() ? "" : ", ", fields);
}

}  // namespace entomb::test
