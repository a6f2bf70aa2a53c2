#pragma once

#include <filesystem>
#include <vector>

#include "core/base/result.hpp"

namespace entomb::cli {

// Whether programs keep credentials in a file with such a path, at whatever depth it lies.
bool holds_credentials(const std::filesystem::path& file);

// Those beneath `folder` that are not empty, relative to it. No link is followed.
Result<std::vector<std::string>> credentials_beneath(const std::filesystem::path& folder);

// A file to mount over them. One beneath `folders` is preferred, since a server that may mount those may mount it too.
Result<std::string> empty_file(const std::vector<std::string>& folders);

}  // namespace entomb::cli
