#include "sandbox/init/shutdown/stored_trees.hpp"

#include <algorithm>

#include "sandbox/system/extended_status.hpp"

namespace entomb::launcher {

Try<> StoredTrees::add(uint32_t tree, const char* path, int overlay) {
  ENTOMB_LET(const ExtendedStatus status, examine(Step::overlay, AT_FDCWD, path));
  parts_[count_++] = {tree, status.mount, overlay};
  return success();
}

Try<> StoredTrees::add_caches(const wire::BuildOrder& order) {
  for (uint32_t i = 0; i < order.mount_count; ++i) {
    const wire::Mount& mount = order.mounts[i];
    if (mount.is_writable_cache) ENTOMB_TRY(for_item(i, add(i, &order.text[mount.to], static_cast<int>(i))));
  }
  return success();
}

Try<> StoredTrees::add_image(const wire::BuildOrder& order) {
  constexpr uint32_t image = wire::Unfinished::image;
  constexpr const char* workspace = "/workspace";
  ENTOMB_TRY(add(image, order.has_writable_root() ? "/" : "/home/job/.", -1));
  for (uint32_t i = 0; i < order.mount_count; ++i) {
    const wire::Mount& mount = order.mounts[i];
    if (std::string_view(&order.text[mount.to]) != workspace) continue;
    const bool is_saved = mount.kind == wire::Mount::Kind::overlay && !mount.is_writable_cache;
    return is_saved ? add(image, workspace, static_cast<int>(i)) : success();
  }
  return order.has_writable_root() ? success() : add(image, workspace, -1);
}

void StoredTrees::remove_image() {
  while (count_ > 0 && parts_[count_ - 1].tree == wire::Unfinished::image) --count_;
}

const StoredTrees::Part* StoredTrees::find(uint64_t mount) const {
  const auto part = std::ranges::find(parts(), mount, &Part::mount);
  return part == parts().end() ? nullptr : &*part;
}

}  // namespace entomb::launcher
