#pragma once

#include <string_view>

namespace entomb {

// By the name alone, since the content is hostile.
std::string_view media_type_of(std::string_view path);

}  // namespace entomb
