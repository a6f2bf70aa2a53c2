#pragma once

#include "sandbox/system/system.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb::launcher {

// The folders of the root that a job can always write to: /tmp, the workspace and the home, and on an image also /run,
// /var/tmp and their like. Each starts with what the image has there.
//
// What a job writes to any of them lies beneath wire::root_changes, at its own path. So that one folder is the layer
// which a save stores, whether the root is writable or not.
class Places {
 public:
  // Once for each init. Without an image, `image` has no fd.
  Try<> survey(const wire::BuildOrder& order, const Fd& image);

  // In the layer above the image, which is the current folder. The first is for a root that is read-only.
  [[nodiscard]] Try<> make_mount_points() const;
  [[nodiscard]] Try<> hide_blank_ones() const;

  // These two are for each job, in the root of the file system that holds its files.
  [[nodiscard]] Try<> make() const;
  // Only for a root that is read-only. `image` is the path of the image's files, if needs_image().
  [[nodiscard]] Try<> mount(const char* image, bool may_go_without_overlay) const;

  [[nodiscard]] bool needs_image() const;
  // How many files and folders make() makes, and an overlay of them.
  [[nodiscard]] uint64_t count_files() const;

 private:
  enum class Use : uint8_t {
    on_the_way,  // It is no place of its own.
    blank,       // The image has nothing there, so a plain folder will do.
    merged,
  };
  struct Folder {
    Text path;
    mode_t mode = 0755;
    uid_t uid = 0;
    gid_t gid = 0;
    Use use = Use::on_the_way;
    bool is_optional = false;
    bool is_in_image = false;
    bool is_as_in_image = false;  // In its mode and its owner.
  };
  struct Wanted;

  Try<> add(const Wanted& wanted, const Fd& image);
  void add_parents(std::string_view path, const Fd& image);
  [[nodiscard]] bool is_made(const Folder& folder) const;
  [[nodiscard]] Try<> make_folder(const Folder& folder, std::string_view above) const;
  [[nodiscard]] bool has_own_overlay() const { return has_writable_root_ || needs_image(); }
  [[nodiscard]] std::span<const Folder> folders() const { return std::span(folders_).first(count_); }
  [[nodiscard]] Text in_changes(const Folder& folder) const;

  std::array<Folder, 10 + wire::deepest_home> folders_;
  size_t count_ = 0;
  wire::Users users_;
  bool is_fork_ = false;
  bool has_writable_root_ = false;
  bool is_layer_ = false;  // If not, nothing will be stored, and the job is spared the folders on the way.
};

}  // namespace entomb::launcher
