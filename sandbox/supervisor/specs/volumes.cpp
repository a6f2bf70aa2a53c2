#include "sandbox/supervisor/specs/volumes.hpp"

#include <sys/stat.h>

#include "core/base/files.hpp"
#include "core/text/text.hpp"
#include "sandbox/supervisor/specs/scratch.hpp"

namespace entomb {

Result<std::shared_ptr<const Volumes::Held>> Volumes::hold(const std::string& principal, const Volume& volume) {
  const Key key{principal, volume.name};
  std::shared_ptr<const Held> held = find_or_add(key, nullptr);
  if (!held) {
    // Without the lock, since the disk may be slow. If another thread is quicker, this one's is dropped.
    ENTOMB_LET(Held made, make(volume));
    held = find_or_add(key, std::make_shared<const Held>(std::move(made)));
  }
  if (held->is_file == volume.is_file) return held;
  return make_error(ErrorCode::mount_failed, "another sandbox has the volume {} as a {}", quote(volume.name),
                    held->is_file ? "file" : "folder");
}

Result<Volumes::Held> Volumes::make(const Volume& volume) {
  ENTOMB_LET(Scratch scratch, make_scratch_in(store_));
  Held made{share_(std::move(scratch.folder)), scratch.path, volume.is_file};
  if (!volume.is_file) return made;
  made.path += "/file";
  struct stat folder{};
  const Fd file(::open(made.path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || ::stat(scratch.path.c_str(), &folder) < 0 || ::fchown(file.get(), folder.st_uid, folder.st_gid) < 0 ||
      ::fchmod(file.get(), 0644) < 0)
    return os_error("cannot make its file");
  return made;
}

std::shared_ptr<const Volumes::Held> Volumes::find_or_add(const Key& key, const std::shared_ptr<const Held>& made) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = held_.find(key); found != held_.end()) {
    if (auto held = found->second.lock()) return held;
  }
  if (!made) return nullptr;
  std::erase_if(held_, [](const auto& entry) { return entry.second.expired(); });
  held_[key] = made;
  return made;
}

}  // namespace entomb
