#pragma once

#include <fmt/core.h>

#include "core/base/result.hpp"

namespace entomb {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

// fmt::format. Debian ships no static {fmt}, and this way only one file pays for compiling its header-only form.
template <class... Args>
std::string formatted(fmt::format_string<Args...> pattern, Args&&... args) {
  return format_arguments(pattern, fmt::make_format_args(args...));
}

template <class... Args>
Error make_error(ErrorCode code, fmt::format_string<Args...> message, Args&&... args) {
  return {std::string(name_of(code)), format_arguments(message, fmt::make_format_args(args...))};
}

// For a field of a request that has a value which cannot be.
inline Error invalid_field(std::string_view field, std::string_view problem) {
  return make_error(ErrorCode::invalid_request, "{}", problem).with_field(field);
}

}  // namespace entomb
