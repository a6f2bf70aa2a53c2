#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace entomb::cli {

// If `installation` is a virtualenv: the Python that it was made from.
std::optional<std::filesystem::path> base_python_of(const std::filesystem::path& installation);

// Those that no link leads to. `installation` is a path without links.
std::vector<std::filesystem::path> site_packages_in(const std::filesystem::path& installation);

// An editable install points at a tree on the host, and not at the job's checkout of that tree.
std::vector<std::string> warn_of_editable_installs(const std::filesystem::path& site_packages);

}  // namespace entomb::cli
