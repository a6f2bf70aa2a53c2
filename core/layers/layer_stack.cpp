#include "core/layers/layer_stack.hpp"

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

bool is_marked_opaque(const std::string& folder) {
  char value = 0;
  return ::lgetxattr(folder.c_str(), LayerStack::opaque_mark, &value, 1) == 1 && value == 'y';
}

}  // namespace

std::pair<std::string, std::string> split_last_name(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return {"", std::string(path)};
  return {std::string(path.substr(0, slash)), std::string(path.substr(slash + 1))};
}

LayerStack::Folder LayerStack::top() const {
  Folder folder{.layers = std::vector<size_t>(roots_.size())};
  std::iota(folder.layers.begin(), folder.layers.end(), 0);
  return folder;
}

Result<std::optional<LayerStack::Entry>> LayerStack::find_in(size_t layer, const std::string& path) const {
  if (path.size() > longest_path)
    return make_error(ErrorCode::system, "the path {} is longer than {} bytes", quote(path), longest_path);
  if (layer == 0 && left_out.contains(path)) return std::nullopt;
  Entry entry{roots_[layer] + "/" + path, {}};
  if (::lstat(entry.file.c_str(), &entry.status) == 0) return entry;
  if (errno == ENOENT) return std::nullopt;
  return os_error("cannot examine " + quote(path));
}

Result<std::vector<std::string>> LayerStack::list(const Folder& folder) const {
  std::vector<std::string> names;
  for (const size_t layer : folder.layers) {
    ENTOMB_LET(const Fd opened, open_at(AT_FDCWD, roots_[layer] + "/" + folder.prefix, O_PATH | O_DIRECTORY));
    ENTOMB_LET(std::vector<std::string> own, list_folder(opened.get()));
    std::ranges::move(own, std::back_inserter(names));
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Result<std::optional<LayerStack::Entry>> LayerStack::find(const Folder& folder, const std::string& name) const {
  const std::string path = folder.prefix + name;
  for (const size_t layer : folder.layers) {
    ENTOMB_LET(std::optional<Entry> entry, find_in(layer, path));
    if (entry) return entry;
  }
  return std::nullopt;
}

Result<LayerStack::Folder> LayerStack::enter(const Folder& folder, const std::string& name) const {
  const std::string path = folder.prefix + name;
  Folder child{path + "/"};
  for (const size_t layer : folder.layers) {
    ENTOMB_LET(const std::optional<Entry> entry, find_in(layer, path));
    if (!entry) continue;
    if (entry->is_folder()) child.layers.push_back(layer);
    child.is_opaque = !entry->is_folder() || is_marked_opaque(entry->file) || (layer == 0 && path == made_opaque);
    if (child.is_opaque) break;
  }
  return child;
}

Result<LayerStack::Folder> LayerStack::folder_at(std::string_view path) const {
  Folder folder = top();
  for (const std::string& name : path_parts(path)) {
    ENTOMB_LET(folder, enter(folder, name));
  }
  return folder;
}

Result<std::optional<LayerStack::Entry>> LayerStack::look_up(std::string_view path) const {
  const auto [above, name] = split_last_name(path);
  ENTOMB_LET(const Folder folder, folder_at(above));
  ENTOMB_LET(std::optional<Entry> entry, find(folder, name));
  if (entry && entry->is_whiteout()) return std::nullopt;
  return entry;
}

Result<std::string> LayerStack::resolve(std::string_view path, const std::set<std::string>& covered) const {
  return resolve_in(top(), path, covered);
}

Result<std::string> LayerStack::resolve_in(Folder root, std::string_view path,
                                           const std::set<std::string>& covered) const {
  constexpr int most_links = 40;  // As in the kernel.
  std::vector<Folder> way{std::move(root)};
  std::vector<std::string> ahead = path_parts(path);
  std::ranges::reverse(ahead);
  for (int links = 0; !ahead.empty();) {
    const std::string name = std::move(ahead.back());
    ahead.pop_back();
    if (name == "..") {
      if (way.size() > 1) way.pop_back();
      continue;
    }
    ENTOMB_LET(const std::optional<Entry> entry, find(way.back(), name));
    if (!entry || !S_ISLNK(entry->status.st_mode) || covered.contains(way.back().prefix + name)) {
      ENTOMB_LET(Folder next, enter(way.back(), name));
      way.push_back(std::move(next));
      continue;
    }
    std::error_code error;
    const std::string target = std::filesystem::read_symlink(entry->file, error);
    if (error || ++links > most_links) return os_error("cannot follow " + quote(path), error ? error.value() : ELOOP);
    if (target.starts_with('/')) way.resize(1);
    const std::vector<std::string> parts = path_parts(target);
    ahead.insert(ahead.end(), parts.rbegin(), parts.rend());
  }
  return split_last_name(way.back().prefix).first;
}

Result<std::string> LayerStack::read(std::string_view path, size_t limit) const {
  ENTOMB_LET(const std::string plain, resolve(path));
  ENTOMB_LET(const std::optional<Entry> entry, look_up(plain));
  if (!entry || !S_ISREG(entry->status.st_mode)) return std::string();
  // Even if a folder of the host does change, no link leads out of it.
  ENTOMB_LET(const Fd root, open_at(AT_FDCWD, entry->file.substr(0, entry->file.size() - plain.size()), O_PATH));
  const open_how how{.flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  const Fd file(static_cast<int>(::syscall(SYS_openat2, root.get(), plain.c_str(), &how, sizeof how)));
  if (!file) return os_error("cannot open " + quote(path));
  return read_all(file.get(), path, limit);
}

}  // namespace entomb
