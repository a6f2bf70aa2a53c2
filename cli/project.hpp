#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "core/base/result.hpp"

namespace entomb::cli {

// The trees that a command line works on. Their files are as hostile as a job is, so none of them runs on the host, and
// none chooses which host files are mounted, read or written. Every call blocks.
class Project {
 public:
  // The `named` folders, and the current folder's git work tree, or else that folder itself unless it is common ground.
  explicit Project(std::span<const std::string> named = {});

  // These two take a path without links.
  [[nodiscard]] bool holds(const std::filesystem::path& path) const;
  // Of the current folder's tree. A named folder may well be an installation, as in --overlay node_modules.
  [[nodiscard]] bool has_top_within(const std::filesystem::path& folder) const;

  // The first of its links that the kernel would follow to open `path`.
  [[nodiscard]] std::optional<std::filesystem::path> link_on_the_way_to(const std::filesystem::path& path) const;

 private:
  std::optional<std::filesystem::path> top_;
  std::vector<std::filesystem::path> trees_;
};

// The error for a link that is not followed. `meant` is the path to give instead.
Error unfollowed_link(const std::filesystem::path& link, const std::filesystem::path& meant);

// The user's home, a folder above it, or one that all users share, such as /tmp. It takes a path without links.
bool is_common_ground(const std::filesystem::path& folder);
// The outermost git work tree that holds `path`, short of common ground.
std::optional<std::filesystem::path> work_tree_of(const std::filesystem::path& path);

// The path without links, as far as it exists.
std::filesystem::path real_path(const std::filesystem::path& path);
// The same, but a link at its end stays.
std::filesystem::path real_place(const std::filesystem::path& path);
// The real_place of each link that the kernel would follow to open `path`.
std::vector<std::filesystem::path> links_on_the_way_to(const std::filesystem::path& path);

// Empty unless it is a regular file of at most 1 MiB. A tree could have a FIFO there, or a link to a secret.
std::string read_plain_file(const std::filesystem::path& file);

}  // namespace entomb::cli
