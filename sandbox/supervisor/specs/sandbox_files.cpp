#include "sandbox/supervisor/specs/sandbox_files.hpp"

#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

namespace entomb {

std::optional<Size> SandboxFiles::memory() const {
  constexpr uint64_t bytes_per_inode = 1024;  // The kernel's memory for a file's inode and name, even if it is empty.
  struct statvfs tmpfs{};
  if (scratch || ::fstatvfs(workspace.get(), &tmpfs) < 0) return std::nullopt;
  return Size{(tmpfs.f_blocks - tmpfs.f_bfree) * tmpfs.f_frsize + (tmpfs.f_files - tmpfs.f_ffree) * bytes_per_inode};
}

Result<> SandboxFiles::as_owner(const Work& work) const {
  const Fd of_sandbox(::ioctl(mounts.get(), NS_GET_USERNS));
  const Fd of_launcher(::ioctl(of_sandbox.get(), NS_GET_PARENT));
  return of_launcher ? in_user_namespace(of_launcher, work) : work();
}

}  // namespace entomb
