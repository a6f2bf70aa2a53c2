#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace entomb {

// A path pattern. `*`, `?` and `[a-z]` match within one name, dot files included; `**` as a whole name matches any
// number of folders. A pattern that matches a folder matches all beneath it.
class Glob {
 public:
  enum class Match {
    no,
    deeper,  // Not this path, but perhaps one beneath it.
    yes,
  };

  explicit Glob(std::string_view pattern);
  // As in .gitignore: a pattern with no slash before its end applies at any depth.
  static Glob at_any_depth(std::string_view pattern);

  [[nodiscard]] Match match(std::span<const std::string> path) const;

 private:
  std::vector<std::string> parts_;
};

}  // namespace entomb
