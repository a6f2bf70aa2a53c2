#pragma once

#include <string>
#include <vector>

#include "core/base/result.hpp"

namespace entomb {

// The number of words in argv that are a Python interpreter and its options. The error says why that command cannot
// start warm. `argv` must not be empty.
Result<size_t, std::string> count_interpreter_words(const std::vector<std::string>& argv);

}  // namespace entomb
