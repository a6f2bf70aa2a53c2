#pragma once

#include "sandbox/system/system.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb::launcher {

// The mounts of a sandbox whose files are to be stored when it has ended.
class StoredTrees {
 public:
  struct Part {
    uint32_t tree;   // As in wire::Unfinished. An image has two parts: the root and the workspace.
    uint64_t mount;  // The kernel's id.
    int overlay;     // Its number in the order, or -1 for a workspace that is no overlay.
  };

  // This must come before any command runs, since a job can move the folder that holds a cache.
  Try<> add_caches(const wire::BuildOrder& order);
  Try<> add_image(const wire::BuildOrder& order);

  [[nodiscard]] std::span<const Part> parts() const { return std::span(parts_).first(count_); }
  // Null if that mount is not stored.
  [[nodiscard]] const Part* find(uint64_t mount) const;

 private:
  Try<> add(uint32_t tree, const char* path, int overlay);

  std::array<Part, wire::max_mounts + 1> parts_;
  size_t count_ = 0;
};

}  // namespace entomb::launcher
