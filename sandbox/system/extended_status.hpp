#pragma once

#include <sys/syscall.h>

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// The kernel's `struct statx`. Only newer versions of musl have it, and there the kernel's own header clashes.
struct ExtendedStatus {
  struct Time {
    int64_t seconds;
    uint32_t nanoseconds;
    auto operator<=>(const Time&) const = default;
  };
  uint32_t mask, block_size;
  uint64_t attributes;
  uint32_t links, uid, gid;
  uint16_t mode;
  uint64_t inode, size, blocks, attributes_mask;
  Time accessed, born, changed, modified;
  std::array<uint32_t, 4> devices;
  uint64_t mount;  // As /proc/PID/fdinfo numbers it.
  std::array<uint64_t, 13> unused;
};
static_assert(sizeof(ExtendedStatus) == 256);

// No link at the end of `path` is followed. An empty one stands for `folder` itself, which may then be any fd.
inline Try<ExtendedStatus> examine(Step step, int folder, const char* path = "") {
  constexpr unsigned basic_stats = 0x7ff;
  constexpr unsigned birth_time = 0x800;
  constexpr unsigned mount_id = 0x1000;
  ExtendedStatus status{};
  ENTOMB_TRY(check(step, ::syscall(SYS_statx, folder, path, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW,
                                   basic_stats | birth_time | mount_id, &status)));
  return status;
}

// The kernel dates files by this clock, so no later change gets an earlier time.
inline ExtendedStatus::Time file_time_now() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return {now.tv_sec, static_cast<uint32_t>(now.tv_nsec)};
}

}  // namespace entomb::launcher
