#include "core/base/result.hpp"

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace entomb {

bool Error::is_about(std::string_view field_or_parent) const {
  const size_t size = field_or_parent.size();
  return field.starts_with(field_or_parent) && (field.size() == size || field[size] == '.' || field[size] == '[');
}

Error Error::with_code(ErrorCode other) const {
  Error changed = *this;
  changed.code = name_of(other);
  return changed;
}

Error Error::with_field(std::string_view path) const {
  Error changed = *this;
  changed.field = path;
  changed.message.insert(0, changed.field + ": ");
  return changed;
}

Error Error::with_fix(std::string_view advice) const {
  if (advice.empty()) return *this;
  Error changed = *this;
  changed.message.append("; ").append(advice);
  changed.fix.append(fix.empty() ? "" : "; ").append(advice);
  return changed;
}

Error os_error(std::string_view step, int error, ErrorCode code) {
  return {.code = std::string(name_of(code)),
          .message = std::string(step) + ": " + std::generic_category().message(error),
          .system_error = error};
}

void require(bool condition, const char* what) noexcept {
  if (condition) return;
  std::fprintf(stderr, "entomb: internal error: %s\n", what);
  std::abort();
}

}  // namespace entomb
