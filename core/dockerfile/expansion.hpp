#pragma once

#include <map>

#include "core/dockerfile/syntax.hpp"

namespace entomb::dockerfile {

using Variables = std::map<std::string, std::string>;

// Bounds the time and the memory that one Dockerfile takes, since a few lines can double a variable many times.
class Allowance {
 public:
  static constexpr size_t whole = size_t{64} << 20;

  Result<> spend(size_t bytes) {
    spent_ += bytes;
    if (spent_ <= whole) return success();
    return mistake("the Dockerfile's variables take more than {} bytes to expand", whole);
  }

 private:
  size_t spent_ = 0;
};

// Replaces $NAME and the forms of ${NAME...}.
struct Expander {
  // This also takes quotes and escapes away.
  [[nodiscard]] Result<std::string> word(std::string_view text) const;
  // Here quotes are ordinary, and a backslash escapes only $ and itself.
  [[nodiscard]] Result<std::string> heredoc(std::string_view text) const;

  const Variables& variables;
  char escape;
  Allowance& allowance;
};

}  // namespace entomb::dockerfile
