#pragma once

#include <map>
#include <string>

#include "core/base/result.hpp"

// A project's files can tell a version manager to use a path, to download, or to run a hook. So the manager never reads
// them. These functions take the names of versions out of them, and give the variables that select the same versions.
namespace entomb::cli {

using Variables = std::map<std::string, std::string>;

// For pyenv and its kin: `variable_name` from the nearest `file_name`, such as .python-version.
Result<Variables> versions_from(const char* file_name, const char* variable_name);
// For asdf, from every .tool-versions in and above the current folder.
Result<Variables> asdf_versions();
// For rustup, from the nearest of its overrides and toolchain files.
Result<Variables> rustup_versions();

}  // namespace entomb::cli
