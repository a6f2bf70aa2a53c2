#include "sandbox/supervisor/probes/disk_use.hpp"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <set>

#include "core/base/files.hpp"
#include "core/base/user_namespace.hpp"

namespace entomb {
namespace {

// What has vanished meanwhile holds nothing.
std::vector<std::string> names_if_any(const Fd& folder) {
  auto names = list_folder(folder.get());
  return names ? std::move(names.value()) : std::vector<std::string>();
}

uint64_t bytes_of(const struct stat& status) { return static_cast<uint64_t>(status.st_blocks) * 512; }

void add_tree(int top, const DiskUse& limit, DiskUse& use) {
  // Each is a name, with the length of its parent's path. So a wide tree costs no memory for its depth.
  std::vector<std::pair<size_t, std::string>> ahead{{0, "."}};
  for (std::string path; !ahead.empty() && use.is_within(limit);) {
    path.resize(ahead.back().first);
    path.append(ahead.back().second).push_back('/');
    ahead.pop_back();
    const open_how how{.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    const Fd folder(static_cast<int>(::syscall(SYS_openat2, top, path.c_str(), &how, sizeof how)));
    if (!folder && errno == ENAMETOOLONG) use.bytes = unlimited_size;
    for (std::string& name : names_if_any(folder)) {
      struct stat status{};
      if (::fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) continue;
      ++use.files;
      use.bytes.bytes += bytes_of(status) / (S_ISDIR(status.st_mode) ? 1 : std::max<uint64_t>(status.st_nlink, 1));
      if (S_ISDIR(status.st_mode)) ahead.emplace_back(path.size(), std::move(name));
    }
  }
}

void add_deleted_but_open(const Fd& proc, DiskUse& use) {
  std::set<std::pair<dev_t, ino_t>> counted;
  for (const std::string& process : names_if_any(proc)) {
    if (std::isdigit(process[0] & 0xff) == 0) continue;
    const Fd fds(::openat(proc.get(), (process + "/fd").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    for (const std::string& fd : names_if_any(fds)) {
      struct stat status{};
      if (::fstatat(fds.get(), fd.c_str(), &status, 0) < 0 || status.st_nlink > 0 || !S_ISREG(status.st_mode)) continue;
      std::string start(sizeof "/memfd:" - 1, '\0');
      const bool is_in_memory =
          ::readlinkat(fds.get(), fd.c_str(), start.data(), start.size()) < 0 || start == "/memfd:";
      if (!is_in_memory && counted.emplace(status.st_dev, status.st_ino).second) use.bytes.bytes += bytes_of(status);
    }
  }
}

}  // namespace

Result<DiskUse> DiskProbe::measure(const DiskUse& limit) const {
  DiskUse use;
  const Work look = [&] {
    add_deleted_but_open(proc, use);
    add_tree(folder->fd(), limit, use);
    for (const auto& volume : volumes) add_tree(volume->fd(), limit, use);
    return success();
  };
  ENTOMB_TRY(user_namespace ? in_user_namespace(user_namespace, look) : look());
  return use;
}

}  // namespace entomb
