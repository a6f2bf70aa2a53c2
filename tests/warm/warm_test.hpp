#pragma once

#include "core/base/format.hpp"
#include "tests/support/system_test.hpp"

namespace entomb::test {

// A Python expression. A template's dump is mapped into each job that starts from it.
constexpr const char* has_started_warm = "('/dump' in open('/proc/self/maps').read())";

inline Words with_library(Words flags, const std::string& modules) {
  flags.insert(flags.end(), {"--mount", "lib:/opt/lib", "--env", "PYTHONPATH=/opt/lib", "--warm-python", modules});
  return flags;
}

// A batch line. `fields` are more members.
inline std::string python_line(const Words& argv, std::string_view fields = {}) {
  std::string list;
  for (const std::string& word : argv) list += (list.empty() ? "" : ", ") + as_json(word);
  return formatted("{{\"argv\": [{}]{}{}}}\n", list, fields.empty() ? "" : ", ", fields);
}

}  // namespace entomb::test
