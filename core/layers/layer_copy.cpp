#include "core/layers/layer_copy.hpp"

#include <algorithm>

#include "core/base/files.hpp"

namespace entomb {

bool LayerCopy::is_of_host(const LayerStack::Entry& entry) const {
  return !host_folder.empty() && is_within(entry.file, host_folder);
}

Result<Node> LayerCopy::node_of(const LayerStack::Entry& entry) const {
  constexpr uint32_t unmapped = 65534;
  ENTOMB_LET(Node node, Node::of(entry));
  if (is_of_host(entry) && node.uid == unmapped) node.uid = 0;
  if (is_of_host(entry) && node.gid == unmapped) node.gid = 0;
  return node;
}

// Without recursion, since a hostile tree may be two thousand folders deep.
Result<> LayerCopy::run(const std::string& to) {
  if (struct stat status{}; ::stat(host_folder.c_str(), &status) == 0) host_device_ = status.st_dev;
  ENTOMB_LET(const std::optional<LayerStack::Entry> top, source_.find(source_.top(), ""));
  if (!top) return os_error("cannot find its files", ENOENT);
  ENTOMB_LET(const Node node, node_of(*top));
  ENTOMB_TRY(sink_.add(to, node, {}));
  for (std::vector<Place> folders{{source_.top(), below_.top(), to}}; !folders.empty();) {
    const Place folder = std::move(folders.back());
    folders.pop_back();
    ENTOMB_LET(const std::vector<std::string> names, source_.list(folder.source));
    for (const std::string& name : names) ENTOMB_TRY(copy_entry(folder, name, folders));
  }
  return success();
}

// A folder's own entries are left for later, in `folders`.
Result<> LayerCopy::copy_entry(const Place& folder, const std::string& name, std::vector<Place>& folders) {
  ENTOMB_LET(const std::optional<LayerStack::Entry> entry, source_.find(folder.source, name));
  if (!entry) return success();
  const std::string path = path_in(folder.path, name);
  if (entry->is_whiteout() || S_ISSOCK(entry->status.st_mode)) {
    ENTOMB_LET(const std::optional<LayerStack::Entry> hidden, below_.find(folder.below, name));
    return hidden && !hidden->is_whiteout() ? sink_.add_whiteout(path) : success();
  }
  if (is_of_host(*entry) && !S_ISLNK(entry->status.st_mode) &&
      ::faccessat(AT_FDCWD, entry->file.c_str(), entry->is_folder() ? R_OK | X_OK : R_OK, AT_EACCESS) < 0) {
    if (first_unreadable.empty()) first_unreadable = path;
    return success();
  }
  if (!entry->is_folder()) return copy_file(*entry, path);

  Place child{.path = path};
  ENTOMB_LET(child.source, source_.enter(folder.source, name));
  ENTOMB_LET(child.below, below_.enter(folder.below, name));
  ENTOMB_LET(Node node, node_of(*entry));
  node.is_opaque = child.source.is_opaque && !child.below.layers.empty();
  if (node.is_opaque) child.below.layers.clear();
  if (!is_of_host(*entry) || entry->status.st_dev == host_device_) folders.push_back(std::move(child));
  return sink_.add(path, node, {});
}

Result<> LayerCopy::copy_file(const LayerStack::Entry& entry, const std::string& path) {
  if (entry.status.st_nlink > 1) {
    const auto [first, is_first] = linked_.try_emplace({entry.status.st_dev, entry.status.st_ino}, path);
    if (!is_first) return sink_.add_hard_link(path, first->second);
  }
  ENTOMB_LET(const Node node, node_of(entry));
  ENTOMB_LET(const Fd file, node.size > 0 ? open_at(AT_FDCWD, entry.file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK) : Fd());
  return sink_.add(path, node, content_of(file.get(), node.size));
}

}  // namespace entomb
