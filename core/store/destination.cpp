#include "core/store/destination.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

Result<Fd> Destination::open(ErrorCode code) const {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return os_error("cannot make " + quote(folder), error.value(), code);
  return open_at(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY);
}

Result<Fd> open_beneath(int root, const std::vector<std::string>& names, bool make, ErrorCode code) {
  Fd folder(::fcntl(root, F_DUPFD_CLOEXEC, 0));
  for (const std::string& name : names) {
    if (make && ::mkdirat(folder.get(), name.c_str(), 0777) < 0 && errno != EEXIST)
      return os_error("cannot make " + quote(name));
    folder.reset(::openat(folder.get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (folder) continue;
    if (errno == ENOENT && !make) break;
    return errno == ENOTDIR ? make_error(code, "{} is a link or a file, not a folder", quote(name))
                            : os_error("cannot open " + quote(name));
  }
  return folder;
}

}  // namespace entomb
