#include "core/text/glob.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "core/base/files.hpp"

namespace entomb {

Glob::Glob(std::string_view pattern) : parts_(path_parts(pattern)) {}

Glob Glob::at_any_depth(std::string_view pattern) {
  const bool anchored = pattern.substr(0, pattern.size() - 1).find('/') != std::string_view::npos;
  return anchored ? Glob(pattern) : Glob("**/" + std::string(pattern));
}

Glob::Match Glob::match(std::span<const std::string> path) const {
  // reached[i]: the names so far can be matched by the first i parts. No backtracking, so no hostile path is slow.
  std::vector<char> reached(parts_.size() + 1);
  reached[0] = 1;
  for (const std::string& name : path) {
    if (reached.back() != 0) return Match::yes;
    for (size_t i = 0; i + 1 < parts_.size(); ++i) {
      if (reached[i] != 0 && parts_[i] == "**") reached[i + 1] = 1;
    }
    for (size_t i = parts_.size(); i-- > 0;) {
      if (reached[i] == 0) continue;
      if (::fnmatch(parts_[i].c_str(), name.c_str(), 0) == 0) reached[i + 1] = 1;
      if (parts_[i] != "**") reached[i] = 0;
    }
  }
  if (reached.back() != 0) return Match::yes;
  return std::find(reached.begin(), reached.end(), 1) != reached.end() ? Match::deeper : Match::no;
}

}  // namespace entomb
