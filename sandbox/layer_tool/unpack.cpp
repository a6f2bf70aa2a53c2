// The second half of a pull. It answers with the manifest's `digest`, and with each new layer.
//
// Its input is a line with the logins, and then the configuration that the first half has read. Beside Skopeo's, its
// order has:
//   below          the layers that the store has already, as one folder if there are any
//   first          how many archives those stand for
//   counts         for each new layer, how many archives it is made of
//   adds_folder    whether a missing WorkingDir may get a layer of its own

#include "core/base/format.hpp"
#include "core/base/locked_folder.hpp"
#include "core/job/image_config.hpp"
#include "core/job/request.hpp"
#include "sandbox/layer_tool/skopeo.hpp"
#include "sandbox/layer_tool/unpacker.hpp"

namespace entomb::layer_tool {
namespace {

// Whether `whole` has all that `converted` says. Conversion leaves out what OCI does not know, and adds empty values.
bool agrees_with(const json::value& converted, const json::value* whole) {
  if (!converted.is_object()) return whole != nullptr ? converted == *whole : converted.is_null() || converted == "";
  return std::ranges::all_of(converted.get_object(), [&](const json::key_value_pair& member) {
    const bool has_members = whole != nullptr && whole->is_object();
    return agrees_with(member.value(), has_members ? whole->get_object().if_contains(member.key()) : nullptr);
  });
}

class Pull {
 public:
  Pull(const Field& order, Skopeo skopeo, ImageConfig config)
      : order_(order),
        skopeo_(std::move(skopeo)),
        config_(std::move(config)),
        options_(writer_options(order)),
        below_(texts_of(order["below"])) {
    order["first"].read(next_archive_);
  }

  Result<> run() {
    ENTOMB_TRY(with_retries([&] { return open(); }));
    answer("digest", digest_);
    const std::vector<Field> counts = order_["counts"].items();
    for (const Field& item : counts) {
      uint64_t count = 0;
      item.read(count);
      const bool is_last = &item == &counts.back();
      ENTOMB_TRY(add_layer(count, is_last && !is_set(order_["adds_folder"])));
    }
    ENTOMB_LET(const bool lacks_folder, is_set(order_["adds_folder"]) ? lacks_working_folder(below_) : false);
    return lacks_folder ? add_layer(0, true) : success();
  }

 private:
  // The tag may have moved since the first half, or the source on the host changed.
  Result<> open() {
    ENTOMB_LET(const std::string digest, skopeo_.open());
    ENTOMB_LET(const json::value converted, skopeo_.read_converted_config());
    ENTOMB_LET(const json::value whole, parse_json(config_.text));
    const auto is_same = [&](const char* part) {
      const json::value* const said = converted.is_object() ? converted.get_object().if_contains(part) : nullptr;
      return said == nullptr || agrees_with(*said, whole.is_object() ? whole.get_object().if_contains(part) : nullptr);
    };
    if (!is_same("rootfs") || !is_same("config") || (!digest_.empty() && digest != digest_))
      return make_error(ErrorCode::system, "it changed during the pull").with_fix("try again");
    if (blobs().size() != config_.layers.size())
      return make_error(ErrorCode::system, "its manifest and its configuration differ in their layers");
    digest_ = digest;
    is_open_ = true;
    return success();
  }

  std::vector<Field> blobs() { return Field(skopeo_.manifest(), unused_)["layers"].items(); }

  // A builder may only have named it. One that Entomb provides needs no layer.
  Result<bool> lacks_working_folder(const std::vector<std::string>& layers) const {
    if (config_.cwd.empty()) return false;
    const LayerStack image(layers);
    ENTOMB_LET(const std::string path, image.resolve(config_.cwd));
    ENTOMB_LET(const std::optional<LayerStack::Entry> entry, image.look_up(path));
    return !entry && "/" + path != workspace_path;
  }

  Result<> unpack_archive(size_t number, Unpacker& unpacker) {
    const Field blob = blobs()[number];
    uint64_t size = 0;
    blob["size"].read(size);
    show_progress(formatted("Copying blob {} of {}, {:.1f} MiB", number + 1, config_.layers.size(),
                            static_cast<double>(size) / (1 << 20)));
    return skopeo_.read_blob(blob, [&](int pipe) -> Result<> {
      ENTOMB_LET(const std::string digest, read_archive(pipe, std::bind_front(&Unpacker::add, &unpacker)));
      return in_field("a layer", ErrorCode::system, match_digest(digest, config_.layers[number]));
    });
  }

  Result<LayerWriter::Written> fill(const std::string& folder, uint64_t archives, bool adds_folder) {
    options_.has_layers_below = !below_.empty();
    Unpacker unpacker(folder, below_, options_);
    for (uint64_t i = 0; i < archives; ++i) {
      if (i > 0) unpacker.begin_further_archive();
      ENTOMB_TRY(unpack_archive(next_archive_ + i, unpacker));
    }
    std::vector<std::string> all = below_;
    all.insert(all.begin(), folder);
    ENTOMB_LET(const bool lacks_folder, adds_folder ? lacks_working_folder(all) : false);
    if (lacks_folder) ENTOMB_TRY(unpacker.make_folders(config_.cwd));
    return unpacker.finish();
  }

  // What a failed attempt has written was never checked against a digest, so none of it may stay.
  Result<> add_layer(uint64_t archives, bool adds_folder) {
    return with_retries([&]() -> Result<> {
      if (!is_open_) ENTOMB_TRY(open());
      ENTOMB_LET(const std::string folder, make_layer_folder(layers_made_));
      const Result<LayerWriter::Written> layer = fill(folder, archives, adds_folder);
      if (!layer) {
        is_open_ = false;
        ENTOMB_TRY(remove_folder(AT_FDCWD, folder));
        return layer.error();
      }
      answer_with_layer(layer.value());
      options_.most.bytes -= layer.value().size.bytes;
      below_.insert(below_.begin(), folder);
      next_archive_ += archives;
      ++layers_made_;
      return success();
    });
  }

  const Field& order_;
  Skopeo skopeo_;
  const ImageConfig config_;
  LayerWriter::Options options_;
  std::vector<std::string> below_;
  std::optional<Error> unused_;
  std::string digest_;
  bool is_open_ = false;
  uint64_t next_archive_ = 0;
  size_t layers_made_ = 0;
};

}  // namespace

Result<> unpack(const Field& order) {
  ENTOMB_LET(const std::string input, read_input());
  const size_t line_end = input.find('\n');
  ENTOMB_LET(Skopeo skopeo, Skopeo::prepare(order, input.substr(0, line_end)));
  ENTOMB_LET(ImageConfig config, ImageConfig::parse(input.substr(line_end + 1)));
  ENTOMB_TRY(Pull(order, std::move(skopeo), std::move(config)).run());
  ::unlink(Skopeo::plain_archive);  // Or it would be flushed with the layers.
  return success();
}

}  // namespace entomb::layer_tool
