#pragma once

#include <string>
#include <vector>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"

namespace entomb {

// A host folder that a sandbox's files are written to.
struct Destination {
  std::string folder;  // Made if it is missing.
  bool overwrite = false;

  [[nodiscard]] Result<Fd> open(ErrorCode code) const;
};

// Opens the folder at `names` beneath `root`, never through a link. Unless it is to `make` them, a missing one gives no
// fd.
Result<Fd> open_beneath(int root, const std::vector<std::string>& names, bool make, ErrorCode code);

}  // namespace entomb
