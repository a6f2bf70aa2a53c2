#pragma once

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <cstring>

#include "sandbox/runner/given_log.hpp"
#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// Every path of a put or a get is opened through this, so that a confined one has no way around its rules.
class Paths {
 public:
  Paths(Step step, bool confined) : step_(step), confined_(confined) {}

  [[nodiscard]] Try<Fd> open(int folder, const char* name, int flags) const {
    if (!confined_) return open_file(step_, folder, name, flags);
    const open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC),
                       .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
    const long file = ::syscall(SYS_openat2, folder, name, &how, sizeof how);
    if (file < 0 && errno == ELOOP) return Failure{step_, EXDEV};
    return own(step_, file);
  }

  // Opening a FIFO must not wait for its other end. The runner's own files in /proc show a copy of init's memory.
  Try<Fd> open_plainly(int folder, const char* name, int flags, struct stat& status) const {
    ENTOMB_LET(Fd file, open(folder, name, flags | O_NONBLOCK | O_NOCTTY));
    struct statfs file_system{};
    ENTOMB_TRY(check(step_, ::fstat(file.get(), &status) | ::fstatfs(file.get(), &file_system)));
    const bool is_plain = S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
    if (!is_plain || file_system.f_type == PROC_SUPER_MAGIC) return Failure{step_, ENXIO};
    return file;
  }

  struct Place {
    Fd folder;
    const char* name;
  };

  // Opens the folder that holds the last name of `path`, which must be absolute and have no "..". It cuts `path` up.
  // With `given`, it makes the folders that are missing, and notes them there.
  Try<Place> find_place(char* path, const GivenLog* given = nullptr) const {
    ENTOMB_LET(Place place, find_start(path));
    while (char* const slash = std::strchr(path + (place.name - path), '/')) {
      *slash = '\0';
      if (given != nullptr) ENTOMB_TRY(make_folder(place, *given));
      ENTOMB_LET(place.folder, open(place.folder.get(), place.name, O_PATH | O_DIRECTORY));
      place.name = slash + 1;
    }
    if (*place.name == '\0') place.name = ".";
    return place;
  }

  [[nodiscard]] Try<> make_folder(const Place& place, const GivenLog& given) const {
    if (::mkdirat(place.folder.get(), place.name, 0755) == 0) return given.note_folder(place.folder.get(), place.name);
    return errno == EEXIST ? success() : Try<>(Failure{step_, errno});
  }

 private:
  // The name that it returns is the rest of `path`.
  [[nodiscard]] Try<Place> find_start(const char* path) const {
    require(path[0] == '/');
    if (!confined_) return start_at("/", path + 1);
    for (const char* root : {"/workspace", "/home/job"}) {
      if (!std::string_view(path).starts_with(root)) continue;
      const char* const rest = path + std::strlen(root);
      if (*rest == '\0' || *rest == '/') return start_at(root, *rest == '/' ? rest + 1 : rest);
    }
    return Failure{step_, EXDEV};
  }

  [[nodiscard]] Try<Place> start_at(const char* root, const char* rest) const {
    ENTOMB_LET(Fd folder, open_file(step_, AT_FDCWD, root, O_PATH | O_DIRECTORY));
    return Place{std::move(folder), rest};
  }

  Step step_;
  bool confined_;
};

}  // namespace entomb::launcher
