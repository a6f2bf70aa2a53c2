#pragma once

#include "sandbox/system/system.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb::launcher {

// The mounts of a sandbox whose files are to be stored when it has ended.
class StoredTrees {
 public:
  struct Part {
    uint32_t tree;   // As in wire::Unfinished. An image has a part for each of the mounts that it is made of.
    uint64_t mount;  // The kernel's id.
    int overlay;     // Its number in the order, or -1 for a folder of the root.
  };

  // This must come before any command runs, since a job can move the folder that holds a cache.
  Try<> add_caches(const wire::BuildOrder& order);
  Try<> add_image(const wire::BuildOrder& order);
  void remove_image();

  [[nodiscard]] std::span<const Part> parts() const { return std::span(parts_).first(count_); }
  // Null if that mount is not stored.
  [[nodiscard]] const Part* find(uint64_t mount) const;

 private:
  Try<> add(uint32_t tree, const char* path, int overlay);

  std::array<Part, wire::max_mounts + 2> parts_;
  size_t count_ = 0;
};

}  // namespace entomb::launcher
