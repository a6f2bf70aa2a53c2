#pragma once

#include "core/base/result.hpp"
#include "core/text/glob.hpp"

namespace entomb::dockerfile {

// The patterns of a .dockerignore, or of --exclude. The last one that matches a path or a folder above it decides.
class Exclusions {
 public:
  static constexpr size_t longest_file = size_t{256} << 10;
  static constexpr size_t most_patterns = 4096;

  enum class Verdict {
    kept,
    left_out,
    searched,  // It is left out, but an exception may keep something beneath it.
  };

  // The patterns in a file's text, which is hostile.
  static Result<std::vector<std::string>> read(std::string_view text);
  explicit Exclusions(const std::vector<std::string>& patterns);

  [[nodiscard]] Verdict judge(std::string_view path) const;

 private:
  struct Pattern {
    Glob glob;
    bool is_exception;
  };
  std::vector<Pattern> patterns_;
};

// From the top, without a slash at either end. As in a root, ".." at the top stays there.
std::string plain_path(std::string_view path);

}  // namespace entomb::dockerfile
