#pragma once

#include "sandbox/init/shutdown/census.hpp"
#include "sandbox/system/extended_status.hpp"

namespace entomb::launcher {

// Looks for something other than a log that has changed since a given time. Processes may be changing the files
// meanwhile.
class ChangeSearch {
 public:
  ChangeSearch(const Census& census, ExtendedStatus::Time since, int64_t deadline, bool is_root)
      : census_(census), since_(since), deadline_(deadline), is_root_(is_root) {}

  // Returns the name of one such file or folder, if there is any; that of the top folder is empty. It fails at the
  // deadline, and in too deep a tree.
  Try<std::optional<wire::FailedPath>> search(int folder, const char* name);

 private:
  static constexpr size_t deepest = 256;

  Try<> visit(int folder, const char* name, size_t depth);

  const Census& census_;
  ExtendedStatus::Time since_;
  int64_t deadline_;
  bool is_root_;  // Then it passes over the folders for temporary files.
  std::optional<wire::FailedPath> found_;
};

}  // namespace entomb::launcher
