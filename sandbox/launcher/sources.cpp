#include "sandbox/launcher/sources.hpp"

#include <sys/stat.h>

#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

using Origin = wire::Mount::Origin;

Try<> open_source(const wire::BuildOrder& order, const wire::Mount& mount, Fd& source) {
  const bool is_written = mount.kind == wire::Mount::Kind::scratch || mount.kind == wire::Mount::Kind::writable;
  const uint64_t attributes = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (is_written ? 0 : MOUNT_ATTR_RDONLY);
  // What was mounted in a closed sandbox is not its own.
  const bool is_of_host = mount.origin == Origin::host;
  ENTOMB_LET(source, copy_mount(Step::mount_source, &order.text[mount.from], attributes, is_of_host));
  if (!is_of_host) return success();
  struct stat found{};
  ENTOMB_TRY(check(Step::mount_source, ::fstat(source.get(), &found)));
  if (found.st_dev != mount.device || found.st_ino != mount.inode) {
    return Failure{Step::mount_changed};
  }
  if (mount.is_volume) return success();  // Another sandbox may have closed it to all but one of its users.
  // Without AT_EACCESS this ignores the launcher's capabilities, so it answers for the job.
  return check(Step::mount_unreadable, ::faccessat(source.get(), "", mount.folder ? R_OK | X_OK : R_OK, AT_EMPTY_PATH));
}

}  // namespace

Try<> open_sources(const wire::BuildOrder& order, PassedFds& fds, Roots& roots, MountSources& sources) {
  size_t next_fd = 1;
  for (uint32_t i = 0; i < order.mount_count; ++i) {
    const wire::Mount& mount = order.mounts[i];
    if (mount.origin == Origin::detached) {
      sources[i] = std::move(fds[next_fd++]);
      continue;
    }
    ENTOMB_TRY(mount.origin == Origin::host ? roots.enter_host() : for_item(i, roots.visit(fds[next_fd++])));
    ENTOMB_TRY(for_item(i, open_source(order, mount, sources[i])));
  }
  return success();
}

}  // namespace entomb::launcher
