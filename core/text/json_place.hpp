#pragma once

#include <cstddef>
#include <string_view>

#include "core/base/result.hpp"

namespace entomb {

// In a valid JSON document, the line of the innermost field that `error` is about; or 0.
size_t json_line_of(std::string_view text, const Error& error);

}  // namespace entomb
