#include "sandbox/layer_tool/archive_reader.hpp"

#include <archive.h>
#include <archive_entry.h>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"

namespace entomb::layer_tool {
namespace {

using Reader = std::unique_ptr<archive, decltype(&archive_read_free)>;

Error damage_in(archive* reader) {
  const char* const cause = archive_error_string(reader);
  return make_error(ErrorCode::system, "an archive is damaged: {}", cause != nullptr ? cause : "it is no archive");
}

void support_compression(archive* reader) {
  archive_read_support_filter_gzip(reader);
  archive_read_support_filter_zstd(reader);
  archive_read_support_filter_xz(reader);
  archive_read_support_filter_bzip2(reader);
}

// libarchive would hide the uncompressed bytes, so one reader only decompresses, and feeds the other.
struct Decompressor {
  static la_ssize_t give_block(archive* tar, void* self, const void** block) {
    auto& [reader, hash, is_over] = *static_cast<Decompressor*>(self);
    size_t size = 0;
    la_int64_t offset = 0;
    const int status = is_over ? ARCHIVE_EOF : archive_read_data_block(reader.get(), block, &size, &offset);
    is_over = status == ARCHIVE_EOF;
    if (is_over) return 0;
    if (status != ARCHIVE_OK) {
      archive_copy_error(tar, reader.get());
      return -1;
    }
    hash.add({static_cast<const char*>(*block), size});
    return static_cast<la_ssize_t>(size);
  }

  Result<> open(int fd) {
    support_compression(reader.get());
    archive_read_support_format_raw(reader.get());
    archive_read_support_format_empty(reader.get());
    if (archive_read_open_fd(reader.get(), fd, size_t{256} << 10) != ARCHIVE_OK) return damage_in(reader.get());
    archive_entry* only = nullptr;
    const int status = archive_read_next_header(reader.get(), &only);
    is_over = status == ARCHIVE_EOF;
    if (status != ARCHIVE_OK && !is_over) return damage_in(reader.get());
    return success();
  }

  Reader reader{archive_read_new(), archive_read_free};
  Sha256 hash;
  bool is_over = false;
};

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

Node node_in(archive_entry* entry) {
  const auto as_id = [](la_int64_t id) {
    return static_cast<uid_t>(std::min<uint64_t>(static_cast<uint64_t>(id), UINT32_MAX));
  };
  Node node{archive_entry_mode(entry),
            as_id(archive_entry_uid(entry)),
            as_id(archive_entry_gid(entry)),
            {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)}};
  if (S_ISREG(node.mode)) node.size = static_cast<uint64_t>(archive_entry_size(entry));
  node.target = text_or_empty(archive_entry_symlink(entry));
  archive_entry_xattr_reset(entry);
  const char* name = nullptr;
  const void* value = nullptr;
  for (size_t size = 0; archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK;) {
    if (Node::keeps_attribute(name)) node.attributes[name].assign(static_cast<const char*>(value), size);
  }
  return node;
}

Content content_in(archive* tar) {
  return [tar](const ChunkSink& sink) -> Result<> {
    for (;;) {
      const void* block = nullptr;
      size_t size = 0;
      la_int64_t offset = 0;
      const int status = archive_read_data_block(tar, &block, &size, &offset);
      if (status == ARCHIVE_EOF) return success();
      if (status != ARCHIVE_OK) return damage_in(tar);
      if (size > 0) ENTOMB_TRY(sink(static_cast<uint64_t>(offset), {static_cast<const char*>(block), size}));
    }
  };
}

}  // namespace

Result<bool> decompress(int fd, const ByteSink& sink) {
  Decompressor source;
  ENTOMB_TRY(source.open(fd));
  if (archive_filter_code(source.reader.get(), 0) == ARCHIVE_FILTER_NONE) return false;
  for (;;) {
    const void* block = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    const int status = archive_read_data_block(source.reader.get(), &block, &size, &offset);
    if (status == ARCHIVE_EOF) return true;
    if (status != ARCHIVE_OK) return damage_in(source.reader.get());
    ENTOMB_TRY(sink({static_cast<const char*>(block), size}));
  }
}

bool is_archive(int fd) {
  const Reader tar(archive_read_new(), archive_read_free);
  support_compression(tar.get());
  archive_read_support_format_tar(tar.get());
  archive_entry* first = nullptr;
  const bool is_open = archive_read_open_fd(tar.get(), fd, size_t{64} << 10) == ARCHIVE_OK;
  const int status = is_open ? archive_read_next_header(tar.get(), &first) : ARCHIVE_FATAL;
  return ::lseek(fd, 0, SEEK_SET) == 0 && (status == ARCHIVE_OK || status == ARCHIVE_WARN);
}

Result<std::string> read_archive(int fd, const std::function<Result<>(const ArchiveEntry&)>& take) {
  Decompressor source;
  ENTOMB_TRY(source.open(fd));
  const Reader tar(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(tar.get());
  archive_read_support_format_empty(tar.get());
  if (archive_read_open(tar.get(), &source, nullptr, Decompressor::give_block, nullptr) != ARCHIVE_OK)
    return damage_in(tar.get());
  for (;;) {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(tar.get(), &entry);
    if (status == ARCHIVE_EOF) break;
    // In the locale "C" it warns of each name beyond ASCII, and gives the name's bytes as they are.
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return damage_in(tar.get());
    ENTOMB_TRY(take({text_or_empty(archive_entry_pathname(entry)), text_or_empty(archive_entry_hardlink(entry)),
                     node_in(entry), content_in(tar.get())}));
  }
  for (const void* block = nullptr; !source.is_over;) {
    if (Decompressor::give_block(tar.get(), &source, &block) < 0) return damage_in(tar.get());
  }
  return source.hash.finish();
}

}  // namespace entomb::layer_tool
