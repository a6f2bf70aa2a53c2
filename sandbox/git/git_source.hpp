#pragma once

#include <string>
#include <vector>

#include "core/job/host_access.hpp"

namespace entomb {

// Where a local repository's parts are, as paths without links.
struct GitSource {
  std::string common;  // Objects and refs.
  std::string own;     // HEAD and the index. Differs from `common` in a linked work tree.
  std::string tree;    // Empty if the repository is bare.
  std::vector<std::string> alternates;

  // The fewest folders that hold all of it.
  [[nodiscard]] std::vector<std::string> folders() const;
};

// Blocks. Every part must pass `access`, since a repository's files can point anywhere.
Result<GitSource> locate_repository(const std::string& url, const HostAccess& access);

}  // namespace entomb
