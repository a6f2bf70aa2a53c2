#pragma once

#include <sys/statvfs.h>

#include <algorithm>
#include <cstdint>

namespace entomb {

// How full a file system is.
struct DiskRoom {
  // It counts as empty if it cannot be examined, since then it cannot be written either.
  static DiskRoom of(const char* path) {
    DiskRoom room;
    ::statvfs(path, &room.status);
    return room;
  }

  [[nodiscard]] uint64_t used_bytes() const { return (status.f_blocks - status.f_bfree) * status.f_frsize; }
  [[nodiscard]] uint64_t used_files() const { return status.f_files - status.f_ffree; }

  // Jobs, pulls and saves leave a twentieth of it free, up to 1 GiB and 100,000 files. With `part`, this asks whether
  // even that part of the floor is no longer free.
  [[nodiscard]] bool is_below_floor(uint64_t part = 1) const {
    const uint64_t files = std::min<uint64_t>(status.f_files / 20, 100'000);
    return status.f_bavail * status.f_frsize < floor_bytes() / part || status.f_favail < files / part;
  }
  [[nodiscard]] uint64_t floor_bytes() const {
    return std::min<uint64_t>(status.f_blocks * status.f_frsize / 20, uint64_t{1} << 30);
  }

  struct statvfs status{};
};

}  // namespace entomb
