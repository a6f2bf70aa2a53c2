#include "core/job/host_access.hpp"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include <filesystem>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {
std::string link_to(const Fd& file) { return formatted("/proc/self/fd/{}", file.get()); }
}  // namespace

std::string path_of(const Fd& file) {
  std::error_code error;
  return std::filesystem::read_symlink(link_to(file), error);
}

Result<Fd> HostAccess::open(Use use, const std::string& path, int flags) const {
  if (!guard_) return open_at(AT_FDCWD, path, flags);
  // O_PATH has no effect on the file. A link in /proc could reach another namespace's file under a granted name.
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
  const auto look_up = [&](const std::string& name) {
    return Fd(static_cast<int>(::syscall(SYS_openat2, AT_FDCWD, name.c_str(), &how, sizeof how)));
  };
  Fd found = look_up(path);
  // Whether "X/../granted" works must not tell whether X exists.
  if (!found && path.find("/../") != std::string::npos) found = look_up(std::filesystem::path(path).lexically_normal());
  const int cause = errno;
  // Outside the grants, a missing file must look like any other.
  std::error_code ignored;
  ENTOMB_TRY(guard_(use, found ? path_of(found) : std::filesystem::weakly_canonical(path, ignored).string(), path));
  Fd file(found ? ::open(link_to(found).c_str(), flags | O_CLOEXEC | O_NOCTTY) : -1);
  if (!file) return os_error("cannot open " + quote(path), found ? errno : cause);
  return file;
}

}  // namespace entomb
