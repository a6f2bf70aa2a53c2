#pragma once

#include <filesystem>

#include "core/base/result.hpp"

namespace entomb::cli {

bool is_program(const std::filesystem::path& path);

// The absolute path of what the caller's shell would run.
Result<std::filesystem::path> find_program(const std::string& program);

// What a script's #! line names: a path, or a name that `env` would look up. Empty if it is no script.
std::string interpreter_of(const std::filesystem::path& script);

}  // namespace entomb::cli
