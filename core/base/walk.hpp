#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"

namespace entomb {

struct WalkEntry {
  int folder;                            // Open, and holds the entry.
  const std::vector<std::string>& path;  // From the root; the entry's name is last.
  const struct stat& status;

  [[nodiscard]] const std::string& name() const { return path.back(); }
};

class Walker {
 public:
  virtual ~Walker() = default;

  // Goes through the tree beneath the open folder `root`, in order of name. It follows no link, and holds three fds
  // at any depth. Bounding the depth is up to visit().
  Result<> walk(Fd root);

 private:
  // Returns whether to go into the entry, which must then be a folder.
  virtual Result<bool> visit(const WalkEntry& entry) = 0;
  virtual Result<> leave(const WalkEntry&) { return success(); }

  Result<> walk_folder();
  Result<> descend(const struct stat& status);

  Fd folder_;
  std::vector<std::string> path_;
};

}  // namespace entomb
