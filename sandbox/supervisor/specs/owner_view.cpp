#include "sandbox/supervisor/specs/owner_view.hpp"

#include <sys/mount.h>
#include <sys/stat.h>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/base/id_range.hpp"

namespace entomb {

Result<Fd> mount_as_owner(const Fd& folder, const JobIdentity& identity, bool is_image) {
  struct stat owner{};
  Fd detached(::open_tree(folder.get(), "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
  if (!detached || ::fstat(detached.get(), &owner) < 0) return os_error("cannot copy its mount");
  const bool maps_range = is_image && identity.has_range() && owner.st_uid == 0 && owner.st_gid == 0;
  const auto map_of = [&](uint32_t owners, uint32_t jobs, uint32_t first) {
    return formatted("{} {} 1", owners, jobs) + (maps_range ? formatted("\n1 {} {}", first, IdRange::size) : "");
  };
  // A user namespace is the only way to state a mapping.
  const auto write_maps = [&](pid_t process) {
    return write_id_maps(process, map_of(owner.st_uid, identity.uid, identity.first_uid),
                         map_of(owner.st_gid, identity.gid, identity.first_gid));
  };
  ENTOMB_LET(const Fd mapping, make_user_namespace(write_maps));
  mount_attr change{.attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                    .propagation = MS_PRIVATE,
                    .userns_fd = static_cast<uint64_t>(mapping.get())};
  if (::mount_setattr(detached.get(), "", AT_EMPTY_PATH, &change, sizeof change) < 0)
    return os_error("cannot map its owner");
  return detached;
}

}  // namespace entomb
