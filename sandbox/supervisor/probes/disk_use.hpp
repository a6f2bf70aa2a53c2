#pragma once

#include <memory>
#include <set>

#include "core/base/locked_folder.hpp"
#include "core/text/units.hpp"

namespace entomb {

struct DiskUse {
  Size bytes;
  uint64_t files = 0;

  [[nodiscard]] bool is_within(const DiskUse& limit) const { return bytes <= limit.bytes && files <= limit.files; }
};

// Finds what a sandbox takes on disk, while its processes may be changing that. Any thread may use it.
struct DiskProbe {
  // Blocks, but stops as soon as it has found more than `limit`. What lies more than 4096 bytes deep cannot be looked
  // at, and so counts as more.
  [[nodiscard]] Result<DiskUse> measure(const DiskUse& limit) const;

  std::shared_ptr<const TemporaryFolder> folder;
  // These are the sandbox's, once its command has started.
  Fd user_namespace;
  Fd proc;
  std::set<std::shared_ptr<const TemporaryFolder>> volumes;  // Each counts in full, whoever has written it.
};

}  // namespace entomb
