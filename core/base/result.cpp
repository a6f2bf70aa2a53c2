#include "core/base/result.hpp"

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace entomb {

Error os_error(std::string_view step, int error, std::string_view code) {
  return {std::string(code), std::string(step) + ": " + std::generic_category().message(error)};
}

void require(bool condition, const char* what) noexcept {
  if (condition) return;
  std::fprintf(stderr, "entomb: internal error: %s\n", what);
  std::abort();
}

}  // namespace entomb
