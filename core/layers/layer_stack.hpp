#pragma once

#include <sys/stat.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/base/result.hpp"

namespace entomb {

// Reads layers as overlayfs would show them, without mounting any. A layer is a folder in overlayfs's own form: a
// device 0:0 hides a name of the layers below, and a folder marked opaque hides theirs.
//
// The layers may be hostile, but must not change meanwhile. Every path starts from the top, without a slash.
class LayerStack {
 public:
  static constexpr size_t longest_path = 4000;
  static constexpr const char* opaque_mark = "user.overlay.opaque";

  struct Entry {
    std::string file;  // Where it really is. No link leads there.
    struct stat status;

    [[nodiscard]] bool is_folder() const { return S_ISDIR(status.st_mode); }
    [[nodiscard]] bool is_whiteout() const { return S_ISCHR(status.st_mode) && status.st_rdev == 0; }
  };
  struct Folder {
    std::string prefix;          // Its path and a slash, or empty for the top.
    std::vector<size_t> layers;  // Those that it is merged from.
    bool is_opaque = false;      // It would also hide what any layers beneath this stack have.
  };

  // The uppermost comes first.
  explicit LayerStack(std::vector<std::string> roots) : roots_(std::move(roots)) {}

  [[nodiscard]] const std::vector<std::string>& roots() const { return roots_; }
  [[nodiscard]] Folder top() const;
  // These two include whiteouts. The names are sorted.
  [[nodiscard]] Result<std::vector<std::string>> list(const Folder& folder) const;
  [[nodiscard]] Result<std::optional<Entry>> find(const Folder& folder, const std::string& name) const;
  // What is no folder gives one without layers.
  [[nodiscard]] Result<Folder> enter(const Folder& folder, const std::string& name) const;

  // These two follow no link, and know no whiteout.
  [[nodiscard]] Result<Folder> folder_at(std::string_view path) const;
  [[nodiscard]] Result<std::optional<Entry>> look_up(std::string_view path) const;
  // The path that this one leads to, as for a process whose root is the stack. What does not exist stays as it is.
  // A link at one of the `covered` paths is not followed.
  [[nodiscard]] Result<std::string> resolve(std::string_view path, const std::set<std::string>& covered = {}) const;
  // The same, for a process whose root is that folder. The path that it gives starts from the top of the stack.
  [[nodiscard]] Result<std::string> resolve_in(Folder root, std::string_view path,
                                               const std::set<std::string>& covered = {}) const;
  // Empty for what is no regular file.
  [[nodiscard]] Result<std::string> read(std::string_view path, size_t limit) const;

  // The uppermost layer is read as if it lacked these paths, and as if this folder were opaque.
  std::set<std::string> left_out;
  std::string made_opaque;

 private:
  [[nodiscard]] Result<std::optional<Entry>> find_in(size_t layer, const std::string& path) const;

  std::vector<std::string> roots_;
};

// "a/b" and "c" for "a/b/c".
std::pair<std::string, std::string> split_last_name(std::string_view path);
// The reverse.
inline std::string path_in(const std::string& folder, const std::string& name) {
  return folder.empty() ? name : folder + "/" + name;
}

}  // namespace entomb
