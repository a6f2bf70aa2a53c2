#include "sandbox/supervisor/specs/given_files.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {
constexpr Size most_given_paths = mebibytes(32);
}

void GivenFiles::watch(const SandboxSpec::Attachment& cache, const std::string& name, bool is_verbs) {
  caches_.push_back({cache.field, name, cache.to + "/", is_verbs});
}

void GivenFiles::note(Watched& cache, std::string label, std::string_view path) {
  const auto [entry, is_new] = cache.entries.insert(std::move(label.append(path.substr(cache.prefix.size()))));
  if (is_new) bytes_ += entry->size() + 1;
}

// Init makes the folders that lead to it too.
void GivenFiles::add_mount_point(const SandboxSpec::Attachment& mount) {
  for (Watched& cache : caches_) {
    Type type = mount.folder ? Type::folder : Type::file;
    for (std::string_view path = mount.to; path.starts_with(cache.prefix); path = path.substr(0, path.rfind('/')))
      note(cache, {static_cast<char>(std::exchange(type, Type::folder))}, path);
  }
}

Result<> GivenFiles::add_input(Type type, const std::string& path, std::optional<timespec> modified) {
  for (Watched& cache : caches_) {
    if (!path.starts_with(cache.prefix)) continue;
    // It could take the place of a program that the verb runs, which could then write the cache.
    if (cache.is_verbs)
      return make_error(ErrorCode::denied, "{} lies in the verb's cache {}", quote(path), quote(cache.name));
    note(cache, {static_cast<char>(type)}, path);
    // As find(1) prints %T@.
    if (modified) note(cache, formatted("t{}.{:09}0 ", modified->tv_sec, modified->tv_nsec), path);
    if (bytes_ <= most_given_paths.bytes) continue;
    return make_error(ErrorCode::too_large, "too many inputs lie in the cache {}", quote(cache.name))
        .with_fix("leave them out with --exclude");
  }
  return success();
}

Result<> GivenFiles::add_put(const std::vector<FilePiece>& pieces) {
  if (caches_.empty()) return success();
  for (const FilePiece& piece : pieces) {
    const Type unless_folder = piece.kind == FilePiece::Kind::link ? Type::link : Type::file;
    ENTOMB_TRY(add_input(piece.kind == FilePiece::Kind::folder ? Type::folder : unless_folder, job_path(piece.path)));
  }
  return success();
}

std::string GivenFiles::list_for(const std::string& field) const {
  std::string list;
  for (const Watched& cache : caches_) {
    if (cache.field != field) continue;
    for (const std::string& entry : cache.entries) list.append(entry).push_back('\0');
  }
  return list;
}

}  // namespace entomb
