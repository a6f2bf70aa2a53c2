#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "cli/tools/own_places.hpp"
#include "core/base/result.hpp"

namespace entomb::cli {

// The folders in which version managers install, such as ~/.pyenv/versions. They need not exist.
std::vector<std::filesystem::path> folders_of_versions();

// If `program` is a stand-in of one of the user's own version managers: the real program that the manager would choose
// in the current folder. That manager is the only program that --tool runs on the host.
Result<std::optional<std::filesystem::path>> program_behind(const std::filesystem::path& program,
                                                            const Project& project, const OwnPlaces& own);

}  // namespace entomb::cli
