// A build's COPY, ADD and WORKDIR. The input of both tasks is the copy, as sandbox/image/build_jobs.cpp writes it.
// `survey` only answers with the `digest` of its sources. `copy` makes one new layer, and has the order of `store`.

#include "core/base/accounts.hpp"
#include "core/base/format.hpp"
#include "core/base/id_range.hpp"
#include "core/layers/layer_copy.hpp"
#include "core/text/text.hpp"
#include "sandbox/layer_tool/copy_sources.hpp"
#include "sandbox/layer_tool/order.hpp"
#include "sandbox/layer_tool/unpacker.hpp"

namespace entomb::layer_tool {
namespace {

Result<> skip_content(const ArchiveEntry& entry) {
  return entry.content([](uint64_t, std::string_view) -> Result<> { return success(); });
}

Result<> match_checksum(const CopySources::Source& source, const std::string& expected) {
  ENTOMB_LET(const Fd file, open_at(AT_FDCWD, source.entry.file, O_RDONLY));
  const auto size = static_cast<uint64_t>(source.entry.status.st_size);
  ENTOMB_LET(const std::string actual,
             read_hashed(file.get(), size, [](std::string_view) -> Result<> { return success(); }));
  return match_digest(actual, expected);
}

class Copier {
 public:
  Copier(const Field& copy, Unpacker& layer) : copy_(copy), layer_(layer), sources_(copy), to_(copy["to"].text()) {
    copy["mode"].read(mode_);
    copy["most_bytes"].read(room_);
  }

  Result<> run(bool keeps_owners) {
    ENTOMB_TRY(find_owner(keeps_owners));
    ENTOMB_LET(const std::vector<CopySources::Source> found, sources_.find());
    ENTOMB_LET(is_into_folder_, to_.ends_with('/') ? true : is_folder(to_));
    const auto is_a_folder = [](const CopySources::Source& source) { return source.entry.is_folder(); };
    if (!is_into_folder_ && found.size() > 1 && !std::ranges::all_of(found, is_a_folder))
      return make_error(ErrorCode::build_failed, "with several sources, the destination must end with /");
    if (only_makes_folder()) return make_top({.mode = S_IFDIR | 0755});
    for (const CopySources::Source& source : found) ENTOMB_TRY(copy_source(source));
    for (const Field& text : copy_["texts"].items())
      ENTOMB_TRY(write_text(text["name"].text(), text["content"].text()));
    if (!copy_["digest"] || copy_["digest"].text() == sources_.digest()) return success();
    return make_error(ErrorCode::build_failed, "the context has changed while it was being copied");
  }

 private:
  [[nodiscard]] bool only_makes_folder() const {
    return copy_["sources"].items().empty() && copy_["texts"].items().empty();
  }

  // A number without a group is its own group.
  Result<> find_owner(bool keeps_owners) {
    std::string name = copy_["owner"].text();
    if (name.empty()) return success();
    if (parse_id(name)) name += ":" + name;
    ENTOMB_LET(const std::string passwd, layer_.tree().read("etc/passwd", longest_account_file));
    ENTOMB_LET(const std::string groups, layer_.tree().read("etc/group", longest_account_file));
    const std::optional<Account> account = Account::find(name, passwd, groups);
    // A WORKDIR may follow a USER that a later step adds. Its folder is then root's.
    if (!account && only_makes_folder()) return success();
    if (!account) return make_error(ErrorCode::build_failed, "the image has no user or group {}", quote(name));
    const uint32_t highest = std::max(account->uid, account->gid);
    if (highest > IdRange::size) return make_error(ErrorCode::build_failed, "{} has an id above 65535", quote(name));
    if (highest > 0 && !keeps_owners && !is_set(copy_["pretends"])) {
      return make_error(ErrorCode::build_failed, "nothing can belong to {}, since this host has no range of ids",
                        quote(name))
          .with_fix("see entomb doctor, or pass --waive users");
    }
    owner_ = {account->uid, account->gid};
    return success();
  }

  Result<bool> is_folder(const std::string& path) const {
    ENTOMB_LET(const std::string plain, layer_.tree().resolve(path));
    ENTOMB_LET(const std::optional<LayerStack::Entry> entry, layer_.tree().look_up(plain));
    return entry && entry->is_folder();
  }

  [[nodiscard]] Node as_wanted(Node node) const {
    if (owner_) std::tie(node.uid, node.gid) = *owner_;
    if (mode_ && !S_ISLNK(node.mode)) node.mode = (node.mode & S_IFMT) | static_cast<mode_t>(*mode_);
    return node;
  }

  // Those that are missing belong to the copy's owner. None replaces a file.
  Result<> make_folders(const std::string& path) {
    ENTOMB_LET(const std::string plain, layer_.tree().resolve(path));
    std::string reached;
    for (const std::string& name : path_parts(plain)) {
      reached = path_in(reached, name);
      ENTOMB_LET(const std::optional<LayerStack::Entry> entry, layer_.tree().look_up(reached));
      if (entry && !entry->is_folder())
        return make_error(ErrorCode::build_failed, "/{} is no folder", printable(reached));
      const auto [uid, gid] = owner_.value_or(std::pair(0, 0));
      if (!entry) ENTOMB_TRY(layer_.add_as_it_is({reached, "", {.uid = uid, .gid = gid, .modified = {0, UTIME_NOW}}}));
    }
    return success();
  }

  // Only a folder that is to be mounted takes the owner and the mode of its source.
  Result<> make_top(const Node& source) {
    return is_set(copy_["is_exact"]) ? layer_.add_as_it_is({to_, "", as_wanted(source)}) : make_folders(to_);
  }

  // As in Docker, only an archive may put a file in the place of a folder, or the other way round.
  Result<> check_replaces_its_like(const std::string& path, const Node& node) const {
    const auto [above, name] = split_last_name(path);
    ENTOMB_LET(const std::string folder, layer_.tree().resolve(above));
    ENTOMB_LET(const std::optional<LayerStack::Entry> old, layer_.tree().look_up(path_in(folder, name)));
    if (!old || S_ISLNK(old->status.st_mode) || old->is_folder() == S_ISDIR(node.mode)) return success();
    return make_error(ErrorCode::build_failed, "it would replace the {} {} with a {}",
                      old->is_folder() ? "folder" : "file", quote("/" + path_in(folder, name)),
                      old->is_folder() ? "file" : "folder");
  }

  Result<> write(const std::string& path, const std::string& hard_link, const Node& node, const Content& content) {
    const uint64_t size = hard_link.empty() ? node.size : 0;
    if (size > room_)
      return make_error(ErrorCode::build_failed, "it copies more than a step may write").with_fix("raise --disk");
    room_ -= size;
    return layer_.add_as_it_is({path, hard_link, as_wanted(node), content});
  }

  // `place` gives the path in the image for one in the source.
  Result<> add_entry(const ArchiveEntry& entry, const std::function<Result<std::string>(const std::string&)>& place) {
    if (dockerfile::plain_path(entry.path).empty()) return success();
    ENTOMB_LET(const std::string path, place(entry.path));
    ENTOMB_LET(const std::string hard_link, entry.hard_link.empty() ? std::string() : place(entry.hard_link));
    return write(path, hard_link, entry.node, entry.content);
  }

  Result<> copy_folder(const CopySources::Source& source) {
    const struct stat& status = source.entry.status;
    const bool keeps_owner = is_set(copy_["is_from_tree"]);
    ENTOMB_TRY(make_top({status.st_mode, keeps_owner ? status.st_uid : 0, keeps_owner ? status.st_gid : 0}));
    ENTOMB_LET(const std::string top, layer_.tree().resolve(to_));
    const auto place = [&](const std::string& path) -> Result<std::string> { return path_in(top, path); };
    ENTOMB_LET(const LayerStack::Folder destination, layer_.tree().folder_at(top));
    ENTOMB_LET(const std::vector<std::string> present, layer_.tree().list(destination));
    return sources_.walk(source, [&](const ArchiveEntry& entry) -> Result<> {
      if (!present.empty()) ENTOMB_TRY(check_replaces_its_like(path_in(top, entry.path), entry.node));
      return add_entry(entry, place);
    });
  }

  // As in Docker, the destination is the root for the archive's paths and links.
  Result<> unpack_archive(int file) {
    ENTOMB_TRY(make_folders(to_));
    ENTOMB_LET(const std::string top, layer_.make_folders(to_));
    ENTOMB_LET(const LayerStack::Folder root, layer_.tree().folder_at(top));
    const auto place = [&](const std::string& path) -> Result<std::string> {
      const auto [above, name] = split_last_name(dockerfile::plain_path(path));
      ENTOMB_LET(const std::string folder, layer_.tree().resolve_in(root, above));
      return path_in(folder, name);
    };
    ENTOMB_TRY(read_archive(file, [&](const ArchiveEntry& entry) { return add_entry(entry, place); }));
    return success();
  }

  Result<> add_file(const std::string& name, const Node& node, const Content& content) {
    ENTOMB_LET(const std::string path, is_into_folder_ ? to_ + "/" + name : layer_.tree().resolve(to_));
    ENTOMB_TRY(make_folders(split_last_name(path).first));
    ENTOMB_TRY(check_replaces_its_like(path, node));
    return write(path, "", node, content);
  }

  Result<> write_text(const std::string& name, const std::string& text) {
    return add_file(name, {.mode = S_IFREG | 0644, .modified = {0, UTIME_NOW}, .size = text.size()},
                    [&](const ChunkSink& sink) { return sink(0, text); });
  }

  Result<> copy_source(const CopySources::Source& source) {
    if (copy_["checksum"]) ENTOMB_TRY(match_checksum(source, copy_["checksum"].text()));
    if (source.entry.is_folder()) return copy_folder(source);
    const bool may_unpack = is_set(copy_["unpacks"]) && S_ISREG(source.entry.status.st_mode);
    ENTOMB_LET(const Fd file, may_unpack ? open_at(AT_FDCWD, source.entry.file, O_RDONLY | O_NONBLOCK) : Fd());
    if (!file || !is_archive(file.get())) {
      return sources_.walk(source,
                           [&](const ArchiveEntry& only) { return add_file(source.name, only.node, only.content); });
    }
    ENTOMB_TRY(unpack_archive(file.get()));
    return sources_.walk(source, skip_content);
  }

  const Field& copy_;
  Unpacker& layer_;
  CopySources sources_;
  std::string to_;
  bool is_into_folder_ = false;
  std::optional<uint64_t> mode_;
  uint64_t room_ = UINT64_MAX;
  std::optional<std::pair<uid_t, gid_t>> owner_;
};

Result<json::value> read_copy() {
  ENTOMB_LET(const std::string input, read_input());
  return parse_json(input);
}

}  // namespace

Result<> survey(const Field&) {
  ENTOMB_LET(const json::value document, read_copy());
  std::optional<Error> unused;
  CopySources sources(Field(document, unused));
  ENTOMB_LET(const std::vector<CopySources::Source> found, sources.find());
  for (const CopySources::Source& source : found) ENTOMB_TRY(sources.walk(source, skip_content));
  answer("digest", sources.digest());
  return success();
}

Result<> copy(const Field& order) {
  ENTOMB_LET(const json::value document, read_copy());
  std::optional<Error> unused;
  const LayerStack merged(texts_of(order["sources"]));
  const LayerStack below(texts_of(order["below"]));
  LayerWriter::Options options = writer_options(order);
  options.has_layers_below = !below.roots().empty();
  options.is_hashed = true;
  ENTOMB_LET(const std::string folder, make_layer_folder(0));
  Unpacker layer(folder, below.roots(), options);
  if (!merged.roots().empty()) ENTOMB_TRY(LayerCopy(merged, below, layer.writer()).run());
  ENTOMB_TRY(Copier(Field(document, unused), layer).run(is_set(order["keeps_owners"])));
  ENTOMB_LET(const LayerWriter::Written written, layer.finish());
  answer_with_layer(written);
  return success();
}

}  // namespace entomb::layer_tool
