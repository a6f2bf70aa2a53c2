#include "sandbox/supervisor/specs/owner_view.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>

#include "core/base/files.hpp"
#include "core/base/format.hpp"

namespace entomb {
namespace {

Result<Fd> map_ids_of(pid_t process, const struct stat& owner, const JobIdentity& identity) {
  for (const auto& [file, from, to] :
       {std::tuple{"uid_map", owner.st_uid, identity.uid}, {"gid_map", owner.st_gid, identity.gid}}) {
    ENTOMB_TRY(write_file(formatted("/proc/{}/{}", process, file), formatted("{} {} 1", from, to)));
  }
  return open_at(AT_FDCWD, formatted("/proc/{}/ns/user", process), O_RDONLY);
}

[[gnu::no_sanitize_address]] int do_nothing(void*) { return 0; }

// A user namespace is the only way to state a mapping, and a process the only way to make one. This one shares the
// caller's memory and exits at once, with no signal; its namespace lasts until it is reaped.
Result<Fd> make_mapping(const struct stat& owner, const JobIdentity& identity) {
  alignas(16) std::array<char, 4096> stack;
  const pid_t child = ::clone(do_nothing, stack.end(), CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_NEWUSER, nullptr);
  if (child < 0) return os_error("cannot make a user namespace");
  auto mapping = map_ids_of(child, owner, identity);
  ::waitpid(child, nullptr, __WALL);
  return mapping;
}

}  // namespace

Result<Fd> mount_as_owner(const Fd& folder, const JobIdentity& identity) {
  struct stat owner{};
  Fd detached(::open_tree(folder.get(), "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
  if (!detached || ::fstat(detached.get(), &owner) < 0) return os_error("cannot copy its mount");
  ENTOMB_LET(const Fd mapping, make_mapping(owner, identity));
  mount_attr change{.attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                    .propagation = MS_PRIVATE,
                    .userns_fd = static_cast<uint64_t>(mapping.get())};
  if (::mount_setattr(detached.get(), "", AT_EMPTY_PATH, &change, sizeof change) < 0)
    return os_error("cannot map its owner");
  return detached;
}

}  // namespace entomb
