#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "core/base/fd.hpp"

namespace entomb {

// Opens and locks a folder of make_locked_folder(), if it is this user's and its lock is free. It needs no library, so
// the keeper uses it too.
inline Fd lock_if_abandoned(int parent, const char* name) {
  Fd folder(::openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  // Another user could change a folder of theirs while it is being removed.
  struct stat status{};
  if (!folder || ::fstat(folder.get(), &status) < 0 || status.st_uid != ::geteuid()) return {};
  if (::flock(folder.get(), LOCK_EX | LOCK_NB) < 0) return {};
  return folder;
}

}  // namespace entomb
