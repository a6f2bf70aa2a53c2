#include "core/store/adopt.hpp"

#include <sys/stat.h>

#include "core/base/file_lock.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// Always the same, so that a repeat clears what a crash left. The lock on the destination keeps it to one writer.
constexpr const char* partial_name = ".entomb-partial";

struct Place {
  Fd folder;  // None if it does not exist yet.
  std::string name;
};

Result<Place> find_place(int root, const Artifact& artifact, bool make) {
  auto names = path_parts(artifact.path);
  if (names.empty() ||
      std::any_of(names.begin(), names.end(), [](auto& name) { return name == ".." || name == partial_name; })) {
    return make_error(ErrorCode::adopt_failed, "its name is not allowed");
  }
  if (names[0] == "~") names[0] = "_home";  // A folder named ~ invites rm -r ~.
  if (artifact.path.starts_with('/')) names.insert(names.begin(), "_root");
  std::string name = std::move(names.back());
  names.pop_back();
  ENTOMB_LET(Fd folder, open_beneath(root, names, make, ErrorCode::adopt_failed));
  return Place{std::move(folder), std::move(name)};
}

bool has_same_content(const Place& place, const struct stat& present, const Artifact& artifact) {
  if (!S_ISREG(present.st_mode) || static_cast<uint64_t>(present.st_size) != artifact.size) return false;
  const Fd file(::openat(place.folder.get(), place.name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  const auto digest = read_hashed(file.get(), artifact.size, [](std::string_view) -> Result<> { return success(); });
  return digest && digest.value() == artifact.digest;
}

Result<bool> needs_writing(int root, const Artifact& artifact, bool overwrite) {
  if (artifact.state == ArtifactState::discarded) return make_error(ErrorCode::not_found, "it was discarded");
  ENTOMB_LET(const Place place, find_place(root, artifact, false));
  struct stat present{};
  if (!place.folder || ::fstatat(place.folder.get(), place.name.c_str(), &present, AT_SYMLINK_NOFOLLOW) < 0)
    return true;
  if (S_ISDIR(present.st_mode)) return make_error(ErrorCode::adopt_failed, "a folder is in the way");
  if (overwrite) return true;
  if (has_same_content(place, present, artifact)) return false;
  return make_error(ErrorCode::adopt_failed, "another file is in the way; pass --overwrite to replace it");
}

Result<> write_verified(const Place& place, const Artifact& artifact, const ArtifactReader& read, bool overwrite) {
  const int folder = place.folder.get();
  ENTOMB_LET(const Fd file,
             open_at(folder, partial_name, O_WRONLY | O_CREAT | O_EXCL, artifact.executable ? 0777 : 0666));
  Sha256 hash;
  ENTOMB_TRY(read(artifact, [&](std::string_view bytes) {
    hash.add(bytes);
    return write_all(file.get(), bytes, place.name);
  }));
  ENTOMB_TRY(match_digest(hash.finish(), artifact.digest));
  // linkat never replaces, and works where RENAME_NOREPLACE does not, as on NFS.
  const char* const name = place.name.c_str();
  if (::fdatasync(file.get()) < 0 || (overwrite ? ::renameat(folder, partial_name, folder, name)
                                                : ::linkat(folder, partial_name, folder, name, 0)) < 0) {
    return os_error("cannot write it");
  }
  return success();
}

Result<> write_artifact(int root, const Artifact& artifact, const ArtifactReader& read, bool overwrite) {
  ENTOMB_LET(const Place place, find_place(root, artifact, true));
  ::unlinkat(place.folder.get(), partial_name, 0);
  auto written = write_verified(place, artifact, read, overwrite);
  ::unlinkat(place.folder.get(), partial_name, 0);
  return written;
}

}  // namespace

Result<> write_artifacts(const std::vector<Artifact>& artifacts, const ArtifactReader& read, const Destination& to) {
  ENTOMB_LET(const Fd root, to.open(ErrorCode::adopt_failed));
  // Another writer may be copying large files. Some file systems cannot lock a folder at all.
  if (!lock_within(root.get(), std::chrono::minutes(1)) && errno == EWOULDBLOCK)
    return make_error(ErrorCode::adopt_failed, "another process keeps the folder locked").with_fix("adopt them later");
  const auto failed = [](const Artifact& artifact, const Error& cause) {
    return cause.with_field("cannot adopt " + quote(artifact.path));
  };
  std::vector<const Artifact*> to_write;
  for (const Artifact& artifact : artifacts) {
    const auto needed = needs_writing(root.get(), artifact, to.overwrite);
    if (!needed) return failed(artifact, needed.error());
    if (needed.value()) to_write.push_back(&artifact);
  }
  for (const Artifact* artifact : to_write) {
    if (const auto written = write_artifact(root.get(), *artifact, read, to.overwrite); !written) {
      return failed(*artifact, written.error());
    }
  }
  return success();
}

Result<Manifest> adopt(Quarantine& store, const std::string& job, const std::optional<std::string>& principal,
                       const Destination& to) {
  ENTOMB_LET(Manifest manifest, store.find(job, principal));
  const auto read = [&](const Artifact& artifact, const ByteSink& sink) -> Result<> {
    ENTOMB_LET(const auto opened, store.open(job, artifact.id));
    return read_exactly(opened.file.get(), artifact.size, sink);
  };
  ENTOMB_TRY(write_artifacts(manifest.artifacts, read, to));
  ENTOMB_TRY(store.mark_adopted(job));
  for (Artifact& artifact : manifest.artifacts) artifact.state = ArtifactState::adopted;
  return manifest;
}

}  // namespace entomb
