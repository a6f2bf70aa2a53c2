#include "sandbox/supervisor/specs/given_files.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {
constexpr Size most_given_paths = mebibytes(16);
}

void GivenFiles::watch(const SandboxSpec::Attachment& cache, const std::string& name, bool is_verbs) {
  caches_.push_back({cache.field, name, cache.to + "/", is_verbs});
}

void GivenFiles::note(Watched& cache, Type type, std::string_view path) {
  path.remove_prefix(cache.prefix.size());
  if (cache.entries.insert(static_cast<char>(type) + std::string(path)).second) bytes_ += path.size() + 2;
}

// Init makes the folders that lead to it too.
void GivenFiles::add_mount_point(const SandboxSpec::Attachment& mount) {
  for (Watched& cache : caches_) {
    Type type = mount.folder ? Type::folder : Type::file;
    for (std::string_view path = mount.to; path.starts_with(cache.prefix); path = path.substr(0, path.rfind('/')))
      note(cache, std::exchange(type, Type::folder), path);
  }
}

Result<> GivenFiles::add_input(Type type, const std::string& path) {
  for (Watched& cache : caches_) {
    if (!path.starts_with(cache.prefix)) continue;
    // It could take the place of a program that the verb runs, which could then write the cache.
    if (cache.is_verbs)
      return make_error(ErrorCode::denied, "{} lies in the verb's cache {}", quote(path), quote(cache.name));
    note(cache, type, path);
    if (bytes_ <= most_given_paths.bytes) continue;
    return make_error(ErrorCode::too_large, "more than {} of paths lie in the cache {}", to_string(most_given_paths),
                      quote(cache.name))
        .with_fix("leave them out with --exclude");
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
