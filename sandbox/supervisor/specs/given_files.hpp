#pragma once

#include <set>

#include "core/job/file_piece.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// What Entomb itself puts into a sandbox's writable caches: inputs, puts, files of the checkout, and the places of
// mounts. A cache is to hold only what jobs wrote, so none of these is stored with it.
class GivenFiles {
 public:
  enum class Type : char { file = 'f', folder = 'd', link = 'l' };  // As find(1) prints them.

  // The cache lies at `cache.to`. A verb's cache is one that the caller may not write to.
  void watch(const SandboxSpec::Attachment& cache, const std::string& name, bool is_verbs);
  void add_mount_point(const SandboxSpec::Attachment& mount);
  // `path` is absolute and normalised. Fails if it lies in a verb's cache, or if too many lie in caches. By a file's
  // `modified` time, the helper can tell whether the job has rewritten it.
  Result<> add_input(Type type, const std::string& path, std::optional<timespec> modified = {});
  Result<> add_put(const std::vector<FilePiece>& pieces);

  // For the cache whose attachment has this field: each type and relative path, and for a file with a time also "t",
  // that time, a space and the path. Every entry ends in NUL.
  [[nodiscard]] std::string list_for(const std::string& field) const;

 private:
  struct Watched {
    std::string field;
    std::string name;
    std::string prefix;  // Its path, and a slash.
    bool is_verbs = false;
    std::set<std::string> entries;
  };

  void note(Watched& cache, std::string label, std::string_view path);

  std::vector<Watched> caches_;
  uint64_t bytes_ = 0;
};

}  // namespace entomb
