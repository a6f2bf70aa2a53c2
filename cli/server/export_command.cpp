// entomb image export. The supervisor gives an archive, which is kept as it is or unpacked into an OCI layout.

#include <archive.h>
#include <archive_entry.h>

#include <filesystem>

#include "cli/commands.hpp"
#include "cli/job/verdict_text.hpp"
#include "cli/server/image_work.hpp"
#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

// A file that appears at its path only once it is whole.
class NewFile {
 public:
  explicit NewFile(std::string path)
      : path_(std::move(path)), partial_(formatted("{}.{}.partial", path_, random_hex(4))) {}
  NewFile(const NewFile&) = delete;
  ~NewFile() { ::unlink(partial_.c_str()); }

  Result<> open() {
    ENTOMB_LET(file, open_at(AT_FDCWD, partial_, O_RDWR | O_CREAT | O_EXCL, 0666));
    return success();
  }
  Result<> finish() const {
    if (::rename(partial_.c_str(), path_.c_str()) < 0) return os_error("cannot write " + quote(path_));
    return success();
  }

  Fd file;

 private:
  std::string path_;
  std::string partial_;
};

// The layout's other images stay, but for one that has the same tag.
Result<std::string> merged_index(const std::string& path, const std::string& added, const std::string& tag) {
  const Result<std::string> present = read_file(path);
  if (!present && present.error().system_error == ENOENT) return added;
  ENTOMB_LET(const std::string text, present);
  ENTOMB_LET(const json::value earlier, in_field(quote(path), ErrorCode::system, parse_json(text)));
  ENTOMB_LET(json::value index, parse_json(added));
  json::value* const images = index.is_object() ? index.get_object().if_contains("manifests") : nullptr;
  if (images == nullptr || !images->is_array()) return make_error(ErrorCode::system, "the archive has no index");
  std::optional<Error> ignored;
  for (const Field& image : Field(earlier, ignored)["manifests"].items()) {
    if (image["annotations"]["org.opencontainers.image.ref.name"].text() != tag)
      images->get_array().push_back(image.value());
  }
  return json_text(index);
}

// Only the names that a layout has are taken, since a helper has made the archive from hostile files.
Result<> unpack_into_layout(const Fd& file, const std::string& folder, const std::string& tag) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> tar(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(tar.get());
  ::lseek(file.get(), 0, SEEK_SET);
  int status = archive_read_open_fd(tar.get(), file.get(), size_t{256} << 10);
  for (archive_entry* entry = nullptr;
       status == ARCHIVE_OK && (status = archive_read_next_header(tar.get(), &entry)) == ARCHIVE_OK;) {
    const std::string name = archive_entry_pathname(entry);
    constexpr std::string_view blobs = "blobs/sha256/";
    const bool is_blob = name.starts_with(blobs) && is_digest("sha256:" + name.substr(blobs.size()));
    if (!is_blob && name != "index.json" && name != "oci-layout") continue;
    const std::string path = formatted("{}/{}", folder, name);
    NewFile written(path);
    ENTOMB_TRY(written.open());
    if (name == "index.json") {
      std::string added(size_t{64} << 10, '\0');
      added.resize(
          static_cast<size_t>(std::max<la_ssize_t>(archive_read_data(tar.get(), added.data(), added.size()), 0)));
      ENTOMB_LET(const std::string index, merged_index(path, added, tag));
      ENTOMB_TRY(write_all(written.file.get(), index, path));
    } else if (archive_read_data_into_fd(tar.get(), written.file.get()) != ARCHIVE_OK) {
      return os_error("cannot write " + quote(path), archive_errno(tar.get()));
    }
    ENTOMB_TRY(written.finish());
  }
  if (status != ARCHIVE_EOF) return make_error(ErrorCode::system, "the archive is damaged");
  return success();
}

}  // namespace

Result<int> export_command(const Arguments& arguments) {
  const std::string& name = arguments.operands[0];
  const ImageRef target = ImageRef::parse(arguments.operands[1]);
  const bool is_layout = target.kind == ImageRef::Kind::layout;
  if ((!is_layout && target.kind != ImageRef::Kind::archive) || !target.check())
    return make_error(ErrorCode::usage, "{} is no target", quote(arguments.operands[1]))
        .with_fix("write oci:PATH:TAG, docker-archive:FILE or docker-archive:FILE:NAME:TAG");
  std::string tag = target.tag.empty() ? "" : target.tag.substr(1);
  if (!is_layout && !tag.empty() && tag.find(':', tag.rfind('/') + 1) == std::string::npos) tag += ":latest";
  std::error_code error;
  if (is_layout) std::filesystem::create_directories(target.place + "/blobs/sha256", error);
  if (error) return os_error("cannot make " + quote(target.place), error.value());

  NewFile archive(is_layout ? target.place + "/archive" : target.place);
  ENTOMB_TRY(archive.open());
  Result<> written = success();
  const auto write = [&](std::string_view bytes) {
    if (written) written = write_all(archive.file.get(), bytes, target.place);
  };
  const auto start = [&](Trees& trees, Trees::Client client, Trees::Receiver done) {
    return trees.export_image(std::move(client), tag, "", std::move(done));
  };
  const auto given = GivenRequest::from({.principal = owner_of_trees(arguments), .image = name});
  ENTOMB_LET(const auto answer,
             do_image_work(arguments, {given, name, "export_image",
                                       with_owner(arguments, {{"name", name}, {"tag", tag}}), start, write}));
  if (!answer) return exit_cancelled;
  ENTOMB_TRY(written);
  ENTOMB_TRY(is_layout ? unpack_into_layout(archive.file, target.place, tag) : archive.finish());
  return 0;
}

}  // namespace entomb::cli
