#pragma once

#include <filesystem>

#include "core/base/result.hpp"

namespace entomb::cli {

bool is_program(const std::filesystem::path& path);

// The absolute path of what the caller's shell would run. For a version manager's stand-in, such as pyenv's and
// rustup's, it is the real program that the manager would choose in the current folder.
Result<std::filesystem::path> find_program(const std::string& program);

}  // namespace entomb::cli
