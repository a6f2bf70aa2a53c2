#include "sandbox/init/shutdown/changes.hpp"

#include <sys/stat.h>

#include <cstring>

#include "sandbox/system/folder.hpp"

namespace entomb::launcher {

Try<std::optional<wire::FailedPath>> ChangeSearch::search(int folder, const char* name) {
  const Try<> visited = visit(folder, name, 0);
  if (!visited && !found_) return visited.error();
  return found_;
}

// A find ends the walk as a failure does.
Try<> ChangeSearch::visit(int folder, const char* name, size_t depth) {
  if (depth == deepest || now_ns() > deadline_) return Failure{Step::overlay, E2BIG};
  if (is_root_ && depth == 1 && is_temporary(Text("/", name, "/").view())) return success();
  const Try<ExtendedStatus> status = examine(Step::overlay, folder, name);
  if (!status && status.error().error != ENOENT) return status.error();
  const auto note_found = [&]() -> Try<> {
    std::strncpy(found_.emplace().data(), depth == 0 ? "" : name, sizeof(wire::FailedPath) - 1);
    return Failure{Step::overlay, EBUSY};
  };
  if (!status) return note_found();
  const mode_t mode = status.value().mode;
  const bool has_changed = status.value().changed >= since_;
  if (S_ISDIR(mode)) {
    const Try<Fd> inner = open_file(Step::overlay, folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (!inner) return inner.error().error == ENOENT ? note_found() : inner.error();
    const int fd = inner.value().get();
    ENTOMB_TRY(for_each_name(Step::overlay, fd, [&](const char* entry) { return visit(fd, entry, depth + 1); }));
    return has_changed ? note_found() : success();
  }
  // FIFOs and sockets hold no data.
  const bool is_data = S_ISLNK(mode) || (S_ISREG(mode) && !census_.is_log(name, status.value().inode));
  return has_changed && is_data ? note_found() : success();
}

}  // namespace entomb::launcher
