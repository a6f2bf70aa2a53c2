#include "sandbox/layer_tool/copy_sources.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/layer_tool/order.hpp"

namespace entomb::layer_tool {
namespace {

using Verdict = dockerfile::Exclusions::Verdict;

bool has_wildcards(std::string_view pattern) { return pattern.find_first_of("*?[") != std::string_view::npos; }

Error unreadable(std::string_view path, const Error& cause) {
  if (cause.system_error != EACCES) return cause;
  return os_error("cannot read " + quote(path), EACCES).with_fix("make it readable, or list it in .dockerignore");
}

}  // namespace

CopySources::CopySources(const Field& copy)
    : patterns_(texts_of(copy["sources"])),
      ignored_(texts_of(copy["ignore"])),
      excluded_(texts_of(copy["exclude"])),
      keeps_owners_(is_set(copy["is_from_tree"])),
      is_exact_(is_set(copy["is_exact"])) {}

Result<std::vector<std::string>> CopySources::expand(const std::string& pattern) const {
  std::vector<std::string> paths{""};
  for (const std::string& part : path_parts(pattern)) {
    std::vector<std::string> longer;
    for (const std::string& path : paths) {
      ENTOMB_LET(const std::string plain, root_.resolve(path));
      ENTOMB_LET(const LayerStack::Folder folder, root_.folder_at(plain));
      ENTOMB_LET(const std::vector<std::string> names, root_.list(folder));
      for (const std::string& name : names) {
        const bool is_match = ::fnmatch(part.c_str(), name.c_str(), 0) == 0;
        if (is_match && ignored_.judge(path_in(path, name)) != Verdict::left_out) longer.push_back(path_in(path, name));
      }
    }
    paths = std::move(longer);
  }
  return paths;
}

// Unset if nothing is there, or if .dockerignore leaves it out.
Result<std::optional<CopySources::Source>> CopySources::follow(const std::string& path) const {
  ENTOMB_LET(std::string plain, root_.resolve(path));
  ENTOMB_LET(std::optional<LayerStack::Entry> entry, root_.look_up(plain));
  if (!entry) return std::nullopt;
  for (const std::string& way : {path, plain}) {
    const Verdict verdict = way.empty() ? Verdict::kept : ignored_.judge(way);
    if (verdict == Verdict::left_out || (verdict == Verdict::searched && !entry->is_folder())) return std::nullopt;
  }
  return Source{split_last_name(path).second, std::move(plain), std::move(*entry)};
}

// As in Docker, wildcards may match nothing.
Result<std::vector<CopySources::Source>> CopySources::find() const {
  std::vector<Source> sources;
  for (const std::string& pattern : patterns_) {
    const bool is_literal = is_exact_ || !has_wildcards(pattern);
    ENTOMB_LET(const std::vector<std::string> paths, is_literal ? std::vector{pattern} : expand(pattern));
    if (paths.empty()) answer("warning", "nothing matches " + quote(pattern));
    for (const std::string& path : paths) {
      ENTOMB_LET(std::optional<Source> source, follow(path));
      if (!source && is_literal) {
        return make_error(ErrorCode::build_failed, "there is no {} in {}", quote(path),
                          keeps_owners_ ? "that stage or image" : "the context, or .dockerignore leaves it out");
      }
      if (source && (source->entry.is_folder() || excluded_.judge(source->name) == Verdict::kept))
        sources.push_back(std::move(*source));
    }
  }
  return sources;
}

Result<> CopySources::give(const std::string& path, const LayerStack::Entry& entry, const Take& take) {
  ArchiveEntry given{.path = path};
  ENTOMB_LET(given.node, Node::of(entry));
  Node& node = given.node;
  if (S_ISSOCK(node.mode)) return success();
  if (!keeps_owners_) {
    node.uid = node.gid = 0;
    std::erase_if(node.attributes, [](const auto& attribute) { return attribute.first.starts_with("system."); });
  }
  if (S_ISREG(node.mode) && entry.status.st_nlink > 1) {
    const auto [first, is_first] = linked_.try_emplace({entry.status.st_dev, entry.status.st_ino}, path);
    if (!is_first) given.hard_link = first->second;
  }
  hash_.add(formatted("{1}{0}{2}{0}{3}{0}{4} {5} {6}{0}", '\0', path, given.hard_link, node.target, node.mode,
                      node.size, node.attributes.size()));
  for (const auto& [name, value] : node.attributes) hash_.add(digest_of(name) + digest_of(value));

  const bool has_bytes = node.size > 0 && given.hard_link.empty();
  const Result<Fd> file = has_bytes ? open_at(AT_FDCWD, entry.file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK) : Fd();
  if (!file) return unreadable(entry.file.substr(root_.roots()[0].size() + 1), file.error());
  given.content = [&](const ChunkSink& sink) {
    return content_of(file.value().get(), has_bytes ? node.size : 0)([&](uint64_t offset, std::string_view bytes) {
      hash_.add(formatted("{} {}:", offset, bytes.size()));
      hash_.add(bytes);
      return sink(offset, bytes);
    });
  };
  return take(given);
}

Result<CopySources::OpenFolder> CopySources::open(LayerStack::Folder folder, std::string path) const {
  Result<std::vector<std::string>> names = root_.list(folder);
  if (!names) return unreadable(folder.prefix, names.error());
  std::ranges::reverse(names.value());
  return OpenFolder{std::move(folder), std::move(path), std::move(names.value())};
}

Result<> CopySources::visit_next(std::vector<OpenFolder>& way, const Take& take) {
  OpenFolder& above = way.back();
  const std::string name = std::move(above.ahead.back());
  above.ahead.pop_back();
  const std::string path = path_in(above.path, name);
  const std::array verdicts{ignored_.judge(above.folder.prefix + name), excluded_.judge(path)};
  if (std::ranges::count(verdicts, Verdict::left_out) > 0) return success();
  ENTOMB_LET(const std::optional<LayerStack::Entry> entry, root_.find(above.folder, name));
  if (!entry) return success();
  const bool is_kept = std::ranges::count(verdicts, Verdict::searched) == 0;
  if (is_kept) {
    for (OpenFolder& folder : way) {
      if (const auto withheld = std::exchange(folder.withheld, {})) ENTOMB_TRY(give(folder.path, *withheld, take));
    }
    ENTOMB_TRY(give(path, *entry, take));
  }
  if (!entry->is_folder()) return success();
  ENTOMB_LET(LayerStack::Folder folder, root_.enter(above.folder, name));
  ENTOMB_LET(OpenFolder opened, open(std::move(folder), path));
  if (!is_kept) opened.withheld = entry;
  way.push_back(std::move(opened));
  return success();
}

Result<> CopySources::walk(const Source& source, const Take& take) {
  linked_.clear();
  hash_.add(formatted("source {}{}", source.name, '\0'));
  if (!source.entry.is_folder()) return give("", source.entry, take);
  if (is_exact_) hash_.add(formatted("mode {}:", source.entry.status.st_mode));
  ENTOMB_LET(LayerStack::Folder top, root_.folder_at(source.path));
  std::vector<OpenFolder> way;
  ENTOMB_LET(way.emplace_back(), open(std::move(top), ""));
  while (!way.empty()) {
    if (way.back().ahead.empty()) {
      way.pop_back();
    } else {
      ENTOMB_TRY(visit_next(way, take));
    }
  }
  return success();
}

}  // namespace entomb::layer_tool
