#include "sandbox/layer_tool/unpacker.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::layer_tool {
namespace {

constexpr std::string_view whiteout_prefix = ".wh.";
constexpr std::string_view hides_contents = ".wh..wh..opq";

std::vector<std::string> with_first(const std::string& first, std::vector<std::string> rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

}  // namespace

Unpacker::Unpacker(const std::string& folder, std::vector<std::string> below, LayerWriter::Options options)
    : own_({folder}), all_(with_first(folder, std::move(below))), writer_(folder, options) {}

void Unpacker::note_written(const std::string& path) {
  if (from_this_archive_) from_this_archive_->insert(path);
}

Result<std::string> Unpacker::make_folders(const std::string& path) {
  if (last_folder_ && last_folder_->first == path) return last_folder_->second;
  ENTOMB_LET(const std::string plain, all_.resolve(path));
  std::string reached;
  LayerStack::Folder folder = all_.top();
  for (const std::string& name : path_parts(plain)) {
    reached = path_in(reached, name);
    note_written(reached);
    ENTOMB_LET(const std::optional<LayerStack::Entry> entry, all_.find(folder, name));
    const bool is_folder = entry && entry->is_folder();
    if (!is_folder || !is_within(entry->file, own_.roots()[0])) {
      ENTOMB_LET(const Node node, is_folder ? Node::of(*entry) : Node{.modified = {0, UTIME_NOW}});
      ENTOMB_TRY(writer_.add(reached, node, {}));
    }
    ENTOMB_LET(folder, all_.enter(folder, name));
  }
  return last_folder_.emplace(path, plain).second;
}

Result<> Unpacker::add(const ArchiveEntry& entry) {
  const auto [named_folder, name] = split_last_name(join(path_parts(entry.path), "/"));
  if (!name.starts_with(whiteout_prefix)) return add_as_it_is(entry);
  ENTOMB_LET(const std::string folder, make_folders(named_folder));
  if (name == hides_contents) return hide_contents(folder);
  const std::string hidden = name.substr(whiteout_prefix.size());
  return hidden.empty() || hidden == "." || hidden == ".." ? success() : hide(path_in(folder, hidden));
}

Result<> Unpacker::add_as_it_is(const ArchiveEntry& entry) {
  const auto [named_folder, name] = split_last_name(join(path_parts(entry.path), "/"));
  if (name.empty() || name == "..") return success();
  ENTOMB_LET(const std::string folder, make_folders(named_folder));
  const std::string path = path_in(folder, name);
  if (path.size() > LayerStack::longest_path)
    return make_error(ErrorCode::system, "the path {} is longer than {} bytes", quote(path), LayerStack::longest_path);
  note_written(path);
  return entry.hard_link.empty() ? writer_.add(path, entry.node, entry.content) : add_hard_link(path, entry.hard_link);
}

// A file of a lower layer is first copied into this one, since layers share nothing.
Result<> Unpacker::add_hard_link(const std::string& path, const std::string& target) {
  const auto [named_folder, name] = split_last_name(join(path_parts(target), "/"));
  ENTOMB_LET(const std::string folder, make_folders(named_folder));
  const std::string existing = path_in(folder, name);
  ENTOMB_LET(const std::optional<LayerStack::Entry> entry, all_.look_up(existing));
  if (!entry || entry->is_folder())
    return make_error(ErrorCode::system, "{} is a hard link to {}, which is no file", quote(path), quote(target));
  if (!is_within(entry->file, own_.roots()[0])) {
    ENTOMB_LET(const Node node, Node::of(*entry));
    ENTOMB_LET(const Fd file, node.size > 0 ? open_at(AT_FDCWD, entry->file, O_RDONLY) : Fd());
    ENTOMB_TRY(writer_.add(existing, node, content_of(file.get(), node.size)));
  }
  last_folder_.reset();  // The link may replace that folder.
  return writer_.add_hard_link(path, existing);
}

Result<> Unpacker::hide(const std::string& path) {
  ENTOMB_LET(const std::optional<LayerStack::Entry> own, own_.look_up(path));
  if (own && (!from_this_archive_ || from_this_archive_->contains(path)))
    return own->is_folder() ? hide_contents(path) : success();
  if (own) ENTOMB_TRY(writer_.remove(path));
  ENTOMB_LET(const std::optional<LayerStack::Entry> lower, all_.look_up(path));
  return lower ? writer_.add_whiteout(path) : success();
}

// Name by name, since overlayfs heeds no mark on the top of a layer.
Result<> Unpacker::hide_contents(const std::string& folder) {
  ENTOMB_LET(const LayerStack::Folder merged, all_.folder_at(folder));
  ENTOMB_LET(const std::vector<std::string> names, all_.list(merged));
  for (const std::string& name : names) ENTOMB_TRY(hide(path_in(folder, name)));
  return success();
}

}  // namespace entomb::layer_tool
