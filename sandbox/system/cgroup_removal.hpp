#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <string_view>

#include "core/base/abandoned_folder.hpp"
#include "core/base/fd.hpp"

// For the supervisor and for the keeper, which has no C++ library.
namespace entomb {

// A folder of one launcher's groups has such a name, and is locked for as long as it is in use.
constexpr std::string_view cgroup_prefix = "entomb.jobs.";

template <class Visit>
void for_each_cgroup(int folder, const Visit& visit) {
  DIR* const stream = ::fdopendir(::openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (stream == nullptr) return;
  while (const dirent* entry = ::readdir(stream)) {
    if (entry->d_type == DT_DIR && entry->d_name[0] != '.') visit(entry->d_name);
  }
  ::closedir(stream);
}

inline Fd cgroup_above(int folder) { return Fd(::openat(folder, "..", O_PATH | O_CLOEXEC)); }

// Removes a group, after any that it holds. On false, errno says why not.
inline bool remove_nested_cgroup(int parent, const char* name) {
  if (::unlinkat(parent, name, AT_REMOVEDIR) == 0) return true;
  const Fd folder(::openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC));
  for_each_cgroup(folder.get(), [&](const char* group) { remove_nested_cgroup(folder.get(), group); });
  return ::unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

// Removes the groups in the open `folder`, and then the folder, whose name is `name`. On false, errno says why not.
inline bool remove_cgroups(int folder, const char* name) {
  const Fd parent = cgroup_above(folder);
  if (::unlinkat(parent.get(), name, AT_REMOVEDIR) == 0) return true;
  for_each_cgroup(folder, [&](const char* group) { remove_nested_cgroup(folder, group); });
  return ::unlinkat(parent.get(), name, AT_REMOVEDIR) == 0;
}

// Removes this user's folders whose lock nobody holds, which is what a killed supervisor and keeper leave. `own` names
// the caller's folder, if it has one there.
inline void sweep_cgroups(int parent, std::string_view own = {}) {
  // A folder's link count is two more than the folders in it, and listing a cgroup's files takes time.
  if (struct stat status{}; ::fstat(parent, &status) == 0 && status.st_nlink == (own.empty() ? 2 : 3)) return;
  for_each_cgroup(parent, [&](const char* name) {
    if (!std::string_view(name).starts_with(cgroup_prefix) || name == own) return;
    if (const Fd folder = lock_if_abandoned(parent, name)) remove_cgroups(folder.get(), name);
  });
}

}  // namespace entomb
