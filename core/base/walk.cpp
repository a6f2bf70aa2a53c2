#include "core/base/walk.hpp"

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

Result<> Walker::walk(Fd root) {
  folder_ = std::move(root);
  path_.clear();
  return walk_folder();
}

Result<> Walker::walk_folder() {
  ENTOMB_LET(auto names, list_folder(folder_.get()));
  for (std::string& name : names) {
    path_.push_back(std::move(name));
    struct stat status{};
    if (::fstatat(folder_.get(), path_.back().c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) {
      return os_error("cannot examine " + quote(join(path_, "/")));
    }
    ENTOMB_LET(const bool enter, visit({folder_.get(), path_, status}));
    if (enter) ENTOMB_TRY(descend(status));
    path_.pop_back();
  }
  return success();
}

Result<> Walker::descend(const struct stat& status) {
  const auto failed = [&] { return os_error("cannot open " + quote(join(path_, "/"))); };
  constexpr int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  struct stat before{};
  struct stat after{};
  if (::fstat(folder_.get(), &before) < 0) return failed();
  folder_.reset(::openat(folder_.get(), path_.back().c_str(), flags));
  if (!folder_) return failed();
  ENTOMB_TRY(walk_folder());
  folder_.reset(::openat(folder_.get(), "..", flags));
  if (!folder_ || ::fstat(folder_.get(), &after) < 0) return failed();
  if (after.st_dev != before.st_dev || after.st_ino != before.st_ino) {
    return make_error(ErrorCode::system, "{} was moved while it was being read", quote(join(path_, "/")));
  }
  return leave({folder_.get(), path_, status});
}

}  // namespace entomb
