// Prints an image as a tar archive that is both an OCI layout and what `docker save` writes. The image has one layer.
// Its input is the image's configuration, and its order has `root`, the folder with its files, and `tag`.

#include <archive.h>
#include <archive_entry.h>

#include "core/base/format.hpp"
#include "core/job/image_config.hpp"
#include "core/layers/layer_copy.hpp"
#include "core/text/text.hpp"
#include "sandbox/layer_tool/order.hpp"

namespace entomb::layer_tool {
namespace {

class TarWriter final : public NodeSink {
 public:
  explicit TarWriter(ByteSink sink) : sink_(std::move(sink)) {
    archive_write_set_format_pax_restricted(tar_.get());
    archive_write_set_options(tar_.get(), "hdrcharset=BINARY,xattrheader=SCHILY");
    archive_write_set_bytes_per_block(tar_.get(), 64 << 10);
    archive_write_set_bytes_in_last_block(tar_.get(), 512);
    archive_write_open(tar_.get(), this, nullptr, take_block, nullptr);
  }

  Result<> add(const std::string& path, const Node& node, const Content& content) override {
    if (path.empty()) return success();
    if (split_last_name(path).second.starts_with(".wh."))
      return make_error(ErrorCode::system, "an archive cannot hold {}, whose name would hide another", quote(path));
    ENTOMB_TRY(write_header(path, node, nullptr));
    written_ = 0;
    if (node.size > 0) ENTOMB_TRY(content(std::bind_front(&TarWriter::write_at, this)));
    return success();  // libarchive fills the rest with zeros.
  }
  // Docker gives the file the owner and the mode that its link has.
  Result<> add_hard_link(const std::string& path, const std::string& existing) override {
    ENTOMB_LET(const std::optional<LayerStack::Entry> entry, source->look_up(existing));
    ENTOMB_LET(Node node, entry ? Node::of(*entry) : Node());
    node.size = 0;
    return write_header(path, node, existing.c_str());
  }
  Result<> add_whiteout(const std::string&) override { return success(); }
  Result<> finish() { return check(archive_write_close(tar_.get())); }

  const LayerStack* source = nullptr;  // Only for hard links.

 private:
  static la_ssize_t take_block(archive*, void* self, const void* block, size_t size) {
    return static_cast<TarWriter*>(self)->sink_({static_cast<const char*>(block), size}) ? static_cast<la_ssize_t>(size)
                                                                                         : -1;
  }

  Result<> check(la_ssize_t status) const {
    if (status >= ARCHIVE_WARN) return success();
    return make_error(ErrorCode::system, "cannot write the archive");
  }

  Result<> write_header(const std::string& path, const Node& node, const char* hard_link) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(), archive_entry_free);
    archive_entry_copy_pathname(entry.get(), path.c_str());
    archive_entry_set_mode(entry.get(), node.mode);
    archive_entry_set_uid(entry.get(), node.uid);
    archive_entry_set_gid(entry.get(), node.gid);
    archive_entry_set_mtime(entry.get(), node.modified.tv_sec, node.modified.tv_nsec);
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(node.size));
    if (hard_link != nullptr) archive_entry_copy_hardlink(entry.get(), hard_link);
    if (hard_link == nullptr && S_ISLNK(node.mode)) archive_entry_copy_symlink(entry.get(), node.target.c_str());
    for (const auto& [name, value] : node.attributes)
      archive_entry_xattr_add_entry(entry.get(), name.c_str(), value.data(), value.size());
    return check(archive_write_header(tar_.get(), entry.get()));
  }

  Result<> write_at(uint64_t offset, std::string_view bytes) {
    static const std::string zeros(size_t{64} << 10, '\0');
    while (written_ < offset) ENTOMB_TRY(write_at(written_, std::string_view(zeros).substr(0, offset - written_)));
    written_ += bytes.size();
    return check(archive_write_data(tar_.get(), bytes.data(), bytes.size()));
  }

  ByteSink sink_;
  std::unique_ptr<archive, decltype(&archive_write_free)> tar_{archive_write_new(), archive_write_free};
  uint64_t written_ = 0;  // Of the current file.
};

struct Blob {
  [[nodiscard]] std::string path() const { return "blobs/sha256/" + digest.substr(digest.find(':') + 1); }
  [[nodiscard]] json::object described_as(std::string_view type) const {
    return {{"mediaType", formatted("application/vnd.oci.image.{}", type)}, {"digest", digest}, {"size", size}};
  }

  std::string digest;
  uint64_t size = 0;
};

Result<> write_layer(const std::string& root, const ByteSink& sink) {
  const LayerStack image({root});
  TarWriter tar(sink);
  tar.source = &image;
  ENTOMB_TRY(LayerCopy(image, LayerStack({}), tar).run());
  return tar.finish();
}

// The layer is named by its digest, so it is made twice: once for that, and once for the archive.
Result<Blob> add_layer(const std::string& root, TarWriter& tar) {
  Sha256 hash;
  Blob layer;
  ENTOMB_TRY(write_layer(root, [&](std::string_view bytes) -> Result<> {
    hash.add(bytes);
    layer.size += bytes.size();
    return success();
  }));
  layer.digest = hash.finish();
  const auto content = [&](const ChunkSink& sink) {
    uint64_t offset = 0;
    return write_layer(
        root, [&](std::string_view bytes) { return sink(std::exchange(offset, offset + bytes.size()), bytes); });
  };
  ENTOMB_TRY(tar.add(layer.path(), {.mode = S_IFREG | 0644, .size = layer.size}, content));
  return layer;
}

// Without a path, it becomes a blob.
Result<Blob> add_document(TarWriter& tar, const json::value& document, const std::string& path = {}) {
  const std::string text = json_text(document);
  Blob blob{digest_of(text), text.size()};
  ENTOMB_TRY(tar.add(path.empty() ? blob.path() : path, {.mode = S_IFREG | 0644, .size = blob.size},
                     [&](const ChunkSink& sink) { return sink(0, text); }));
  return blob;
}

}  // namespace

Result<> export_image(const Field& order) {
  ENTOMB_LET(const std::string text, read_input());
  ENTOMB_LET(json::value document, parse_json(text));
  TarWriter tar([](std::string_view bytes) { return write_all(STDOUT_FILENO, bytes, "stdout"); });
  ENTOMB_LET(const Blob layer, add_layer(order["root"].text(), tar));

  json::object& settings = document.is_object() ? document.get_object() : document.emplace_object();
  settings.emplace("os", "linux");
  settings.emplace("architecture", host_architecture);
  settings["rootfs"] = json::object{{"type", "layers"}, {"diff_ids", json::array{layer.digest}}};
  settings.erase("history");  // It would have to match the layers.
  ENTOMB_LET(const Blob config, add_document(tar, document));
  ENTOMB_LET(const Blob manifest,
             add_document(tar, json::object{{"schemaVersion", 2},
                                            {"mediaType", "application/vnd.oci.image.manifest.v1+json"},
                                            {"config", config.described_as("config.v1+json")},
                                            {"layers", json::array(1, layer.described_as("layer.v1.tar"))}}));

  const std::string tag = order["tag"].text();
  json::object listed = manifest.described_as("manifest.v1+json");
  json::object for_docker{{"Config", config.path()}, {"Layers", json::array{layer.path()}}};
  if (!tag.empty()) {
    listed["annotations"] = json::object{{"org.opencontainers.image.ref.name", tag}};
    for_docker["RepoTags"] = json::array{tag};
  }
  ENTOMB_TRY(
      add_document(tar, json::object{{"schemaVersion", 2}, {"manifests", json::array(1, listed)}}, "index.json"));
  ENTOMB_TRY(add_document(tar, json::array(1, for_docker), "manifest.json"));
  ENTOMB_TRY(add_document(tar, json::object{{"imageLayoutVersion", "1.0.0"}}, "oci-layout"));
  return tar.finish();
}

}  // namespace entomb::layer_tool
