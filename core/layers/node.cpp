#include "core/layers/node.hpp"

#include <linux/limits.h>
#include <sys/xattr.h>

#include <array>
#include <filesystem>

#include "core/base/files.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

Result<> read_attributes(const std::string& file, Node& node) {
  std::array<char, XATTR_SIZE_MAX> room;
  const ssize_t listed = ::llistxattr(file.c_str(), room.data(), room.size());
  if (listed < 0 && errno == EOPNOTSUPP) return success();
  if (listed < 0) return os_error("cannot list the attributes of " + quote(file));
  for (const std::string& name : split({room.data(), static_cast<size_t>(listed)}, '\0')) {
    if (!Node::keeps_attribute(name)) continue;
    const ssize_t size = ::lgetxattr(file.c_str(), name.c_str(), room.data(), room.size());
    if (size < 0 && errno == EOVERFLOW) continue;  // It is a capability for another root than this one.
    if (size < 0) return os_error("cannot read the attributes of " + quote(file));
    node.attributes[name].assign(room.data(), static_cast<size_t>(size));
  }
  return success();
}

}  // namespace

bool Node::keeps_attribute(std::string_view name) {
  if (name.starts_with("user.")) return !name.starts_with("user.overlay.");
  return name == "security.capability" || name.starts_with("system.posix_acl_");
}

Result<Node> Node::of(const LayerStack::Entry& entry) {
  const struct stat& status = entry.status;
  Node node{status.st_mode, status.st_uid, status.st_gid, status.st_mtim};
  if (S_ISREG(status.st_mode)) node.size = static_cast<uint64_t>(status.st_size);
  if (S_ISLNK(status.st_mode)) {
    std::error_code error;
    node.target = std::filesystem::read_symlink(entry.file, error);
    if (error) return os_error("cannot read the link " + quote(entry.file), error.value());
  } else {
    ENTOMB_TRY(read_attributes(entry.file, node));
  }
  return node;
}

Content content_of(int file, uint64_t size) {
  return [file, size](const ChunkSink& sink) -> Result<> {
    for (off_t hole = 0; std::cmp_less(hole, size);) {
      const off_t data = ::lseek(file, hole, SEEK_DATA);
      if (data < 0 && errno == ENXIO) break;
      hole = std::min(::lseek(file, data, SEEK_HOLE), static_cast<off_t>(size));
      if (data < 0 || hole < data || ::lseek(file, data, SEEK_SET) < 0) return os_error("cannot read a file");
      auto offset = static_cast<uint64_t>(data);
      const auto pass_on = [&](std::string_view bytes) {
        return sink(std::exchange(offset, offset + bytes.size()), bytes);
      };
      ENTOMB_TRY(read_exactly(file, static_cast<uint64_t>(hole - data), pass_on));
    }
    return success();
  };
}

}  // namespace entomb
