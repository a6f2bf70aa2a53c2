#include "core/layers/layer_writer.hpp"

#include <sys/xattr.h>

#include <algorithm>

#include "core/base/disk_room.hpp"
#include "core/base/format.hpp"
#include "core/base/id_range.hpp"
#include "core/base/locked_folder.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr uint64_t layer_block = 4096;

Result<> check_written(long outcome, const std::string& path) {
  if (outcome >= 0) return success();
  const int cause = errno;
  return os_error("cannot write " + quote(path), cause, cause == ENOSPC ? ErrorCode::store_full : ErrorCode::system);
}

std::string description_of(const Node& node) {
  std::string text = formatted("{} {} {} {}.{} {} {} {}:{}", node.mode, node.uid, node.gid, node.modified.tv_sec,
                               node.modified.tv_nsec, node.size, node.is_opaque, node.target.size(), node.target);
  for (const auto& [name, value] : node.attributes)
    text += formatted("{} {} {}{}", name.size(), value.size(), name, value);
  return text;
}

}  // namespace

LayerWriter::LayerWriter(std::string root, Options options)
    : root_(std::move(root)), options_(options), open_{OpenFolder()} {}

// With its length, so that no two trees give the same bytes.
void LayerWriter::hash(std::string_view text) {
  if (!options_.is_hashed) return;
  hash_.add(formatted("{}:", text.size()));
  hash_.add(text);
}

void LayerWriter::warn_once(std::string_view what, const std::string& path) {
  const auto says_it = [&](const std::string& warning) { return warning.starts_with(what); };
  if (std::ranges::none_of(written_.warnings, says_it))
    written_.warnings.push_back(formatted("{}, as for {}", what, quote(path)));
}

Result<> LayerWriter::count(uint64_t bytes) {
  written_.size.bytes += bytes;
  if (written_.size > options_.most) return make_error(ErrorCode::too_large, "it is too large");
  if (written_.size.bytes < next_look_at_disk_) return success();
  next_look_at_disk_ = written_.size.bytes + kibibytes(256).bytes;
  if (!DiskRoom::of(root_.c_str()).is_below_floor()) return success();
  return make_error(ErrorCode::store_full, "the state folder's file system is nearly full");
}

Result<> LayerWriter::set_owner(const std::string& path, const Node& node) {
  if (options_.owners == Owners::as_given)
    return check_written(::lchown(file_of(path).c_str(), node.uid, node.gid), path);
  if (node.uid == 0 && node.gid == 0) return check_written(::lchown(file_of(path).c_str(), 0, 0), path);
  if (options_.owners == Owners::none_kept) {
    if (node.uid != 0) warn_once("owners are not kept, since this host has no range of ids (see entomb doctor)", path);
    return success();
  }
  constexpr uint32_t nobody = 65534;
  const auto in_range = [](uint32_t id) { return id <= IdRange::size ? id : nobody; };
  if (std::max(node.uid, node.gid) > IdRange::size) warn_once("an id above 65535 becomes nobody", path);
  written_.has_other_owners = true;
  return check_written(::lchown(file_of(path).c_str(), in_range(node.uid), in_range(node.gid)), path);
}

// In this order, since a new owner costs a file its setuid bits and its capabilities.
Result<> LayerWriter::apply(const std::string& path, const Node& node) {
  const std::string file = file_of(path);
  ENTOMB_TRY(set_owner(path, node));
  if (!S_ISLNK(node.mode)) ENTOMB_TRY(check_written(::chmod(file.c_str(), node.mode & 07777), path));
  for (const auto& [name, value] : node.attributes) {
    if (::lsetxattr(file.c_str(), name.c_str(), value.data(), value.size(), 0) < 0) {
      warn_once("attributes are left out where they name other ids, or the file system refuses them", path);
    } else {
      ENTOMB_TRY(count(name.size() + value.size()));
      written_.has_other_owners |= name.starts_with("system.");
    }
  }
  const std::array times{node.modified, node.modified};
  return check_written(::utimensat(AT_FDCWD, file.c_str(), times.data(), AT_SYMLINK_NOFOLLOW), path);
}

Result<> LayerWriter::leave_folder() {
  const OpenFolder folder = std::move(open_.back());
  open_.pop_back();
  return apply(folder.path, folder.node);
}

Result<> LayerWriter::go_to(const std::string& folder) {
  while (open_.size() > 1 && !is_within(folder, open_.back().path)) ENTOMB_TRY(leave_folder());
  for (const std::string& name : path_parts(std::string_view(folder).substr(open_.back().path.size()))) {
    const std::string path = path_in(open_.back().path, name);
    LayerStack::Entry entry{file_of(path), {}};
    ENTOMB_TRY(check_written(::lstat(entry.file.c_str(), &entry.status), path));
    if (!entry.is_folder()) return os_error("cannot write into " + quote(path), ENOTDIR);
    ENTOMB_LET(Node node, Node::of(entry));
    ::lremovexattr(entry.file.c_str(), "system.posix_acl_default");
    open_.push_back({path, std::move(node)});
  }
  return success();
}

Result<bool> LayerWriter::remove(const std::string& path) {
  ENTOMB_TRY(go_to(split_last_name(path).first));
  if (::unlink(file_of(path).c_str()) == 0) return true;
  if (errno == ENOENT) return false;
  ENTOMB_TRY(errno == EISDIR ? remove_folder(AT_FDCWD, file_of(path)) : check_written(-1, path));
  return true;
}

Result<> LayerWriter::make_place(const std::string& path, std::string_view description) {
  hash(path);
  hash(description);
  ENTOMB_TRY(count(layer_block));
  ENTOMB_TRY(remove(path));
  return success();
}

Result<> LayerWriter::add_folder(const std::string& path, const Node& node) {
  hash(path);
  hash(description_of(node));
  ENTOMB_TRY(go_to(split_last_name(path).first));
  const std::string file = file_of(path);
  bool is_opaque = node.is_opaque;
  if (struct stat status{}; ::lstat(file.c_str(), &status) < 0 || !S_ISDIR(status.st_mode)) {
    // What it replaces has hidden the layers below.
    is_opaque |= ::unlink(file.c_str()) == 0;
    ENTOMB_TRY(count(layer_block));
    ENTOMB_TRY(check_written(::mkdir(file.c_str(), 0700), path));
  }
  if (is_opaque && options_.has_layers_below)
    ENTOMB_TRY(check_written(::lsetxattr(file.c_str(), LayerStack::opaque_mark, "y", 1, 0), path));
  open_.push_back({path, node});
  return success();
}

Result<> LayerWriter::write_file(const std::string& path, const Node& node, const Content& content) {
  const Fd file(::open(file_of(path).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  ENTOMB_TRY(check_written(file.get(), path));
  uint64_t end = 0;
  uint64_t counted_to = layer_block;
  uint64_t flushing_from = 0;
  const auto write_chunk = [&](uint64_t offset, std::string_view bytes) -> Result<> {
    if (offset < end) return make_error(ErrorCode::system, "the parts of {} are out of order", quote(path));
    if (offset > end) ENTOMB_TRY(check_written(::lseek(file.get(), static_cast<off_t>(offset), SEEK_SET), path));
    end = offset + bytes.size();
    const uint64_t counted_from = std::max(counted_to, offset / layer_block * layer_block);
    counted_to = std::max(counted_from, (end + layer_block - 1) / layer_block * layer_block);
    ENTOMB_TRY(count(counted_to - counted_from));
    hash(std::to_string(offset));
    hash(bytes);
    if (const Result<> sent = write_all(file.get(), bytes, path); !sent) return check_written(-1, path);
    // The disk can work while the rest is being read.
    if (end - flushing_from > mebibytes(16).bytes)
      ::sync_file_range(file.get(), static_cast<off_t>(std::exchange(flushing_from, end)), 0, SYNC_FILE_RANGE_WRITE);
    return success();
  };
  if (node.size > 0) ENTOMB_TRY(content(write_chunk));
  return end < node.size ? check_written(::ftruncate(file.get(), static_cast<off_t>(node.size)), path) : success();
}

Result<> LayerWriter::add(const std::string& path, const Node& node, const Content& content) {
  if (path.empty()) {
    // Whoever mounts the layer must be able to enter it.
    open_.front().node = {.mode = node.mode | S_IRWXU, .modified = node.modified};
    hash(std::to_string(node.mode));
    return success();
  }
  if (S_ISDIR(node.mode)) return add_folder(path, node);
  if (S_ISSOCK(node.mode)) return success();
  ENTOMB_TRY(make_place(path, description_of(node)));
  if (S_ISLNK(node.mode)) {
    ENTOMB_TRY(check_written(::symlink(node.target.c_str(), file_of(path).c_str()), path));
  } else if (S_ISFIFO(node.mode)) {
    ENTOMB_TRY(check_written(::mkfifo(file_of(path).c_str(), 0600), path));
  } else {
    ENTOMB_TRY(write_file(path, node, content));
  }
  return apply(path, node);
}

Result<> LayerWriter::add_hard_link(const std::string& path, const std::string& existing) {
  // The removal could otherwise clear the way for a link among the folders of `existing`.
  if (is_within(existing, path))
    return existing == path ? Result<>(success()) : os_error("cannot link " + quote(path), ELOOP);
  ENTOMB_TRY(make_place(path, "link " + existing));
  return check_written(::link(file_of(existing).c_str(), file_of(path).c_str()), path);
}

Result<> LayerWriter::add_whiteout(const std::string& path) {
  ENTOMB_TRY(make_place(path, "whiteout"));
  return check_written(::mknod(file_of(path).c_str(), S_IFCHR, 0), path);
}

Result<LayerWriter::Written> LayerWriter::finish() {
  ENTOMB_TRY(count(layer_block));
  if (options_.owners == Owners::as_given) {
    struct stat status{};
    ENTOMB_TRY(check_written(::lstat(root_.c_str(), &status), "."));
    std::tie(open_.front().node.uid, open_.front().node.gid) = std::pair(status.st_uid, status.st_gid);
  }
  while (!open_.empty()) ENTOMB_TRY(leave_folder());
  if (options_.is_hashed) written_.digest = hash_.finish();
  return std::move(written_);
}

}  // namespace entomb
