#pragma once

#include <map>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"

namespace entomb {

// What a cgroup holds, in bytes. Cached files from a disk are left out, since the kernel can drop those.
struct MemoryUse {
  uint64_t processes = 0;
  uint64_t tmpfs = 0;
  uint64_t kernel = 0;  // Inodes and page tables, but also caches of its own that it has not yet had to drop.

  // Killing a process frees none of this, or little.
  [[nodiscard]] uint64_t files() const { return tmpfs + kernel; }
  [[nodiscard]] uint64_t all() const { return processes + files(); }
};

struct MemorySurvey {
  MemoryUse whole;
  std::map<uint64_t, MemoryUse> groups;  // By the number of each init's group.
};

// Reads the memory cgroup that holds all sandboxes. Any thread may use it.
class MemoryGauge {
 public:
  MemoryGauge(Fd folder, bool unified) : folder_(std::move(folder)), unified_(unified) {}

  // With what is left of groups that have been removed, such as a cached checkout.
  [[nodiscard]] Result<MemoryUse> whole() const;
  // This blocks.
  [[nodiscard]] Result<MemorySurvey> survey() const;
  // Has the kernel drop every cache that it can. This blocks.
  void drop_kernel_caches() const;

 private:
  Fd folder_;
  bool unified_;
};

}  // namespace entomb
