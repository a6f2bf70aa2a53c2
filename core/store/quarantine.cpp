#include "core/store/quarantine.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdio>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/store/quarantine_schema.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr std::string_view intake_prefix = "intake.";
constexpr const char* partial = "partial";  // In an intake, the file that is being written.

std::string blob_name(const std::string& digest) { return digest.substr(digest.find(':') + 1); }

// A file takes whole blocks, so a flood of tiny ones counts for what it takes.
int64_t cost_of(uint64_t size) { return static_cast<int64_t>((size + 4095) / 4096 * 4096); }

// About what an artifact's row and its index entries take. Empty and repeated files cost nothing else.
int64_t cost_of_row(const Artifact& artifact) { return static_cast<int64_t>(256 + 2 * artifact.path.size()); }

Error store_error(std::string_view step) { return os_error(step, errno, ErrorCode::state_failed); }

Error no_such_job(const std::string& job) {
  return make_error(ErrorCode::not_found, "no files of a job {} are in quarantine", quote(job));
}

Result<Fd> private_folder(int parent, const std::string& path) {
  if (::mkdirat(parent, path.c_str(), 0700) < 0 && errno != EEXIST) return store_error("cannot make " + quote(path));
  return open_at(parent, path, O_RDONLY | O_DIRECTORY);
}

}  // namespace

Result<> Quarantine::Intake::go_on() const {
  if (stop_.stop_requested()) return make_error(ErrorCode::collect_cancelled, "the job was cancelled");
  return success();
}

Result<Fd> Quarantine::Intake::begin_file() {
  return open_at(folder_.fd(), partial, O_WRONLY | O_CREAT | O_EXCL, 0400);
}

Result<> Quarantine::Intake::keep_file(Fd file, const std::string& digest) {
  ::sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);  // So that commit() has little to wait for.
  if (::renameat(folder_.fd(), partial, folder_.fd(), blob_name(digest).c_str()) < 0)
    return store_error("cannot store it");
  return success();
}

Result<std::string> Quarantine::Intake::add_small(int file, uint64_t size) {
  std::string whole;
  ENTOMB_LET(std::string digest, read_hashed(file, size, [&](std::string_view bytes) {
               whole += bytes;
               return go_on();
             }));
  small_files_[digest] = std::move(whole);
  return digest;
}

Result<std::string> Quarantine::Intake::add(int file, uint64_t size) {
  if (size <= largest_small_file) return add_small(file, size);
  const auto copy = [&]() -> Result<std::string> {
    ENTOMB_LET(Fd copy, begin_file());
    ENTOMB_LET(std::string digest, read_hashed(file, size, [&](std::string_view bytes) -> Result<> {
                 ENTOMB_TRY(go_on());
                 return write_all(copy.get(), bytes, "the quarantine");
               }));
    ENTOMB_TRY(keep_file(std::move(copy), digest));
    return digest;
  };
  auto digest = copy();
  if (!digest) ::unlinkat(folder_.fd(), partial, 0);
  return digest;
}

Result<std::unique_lock<std::mutex>> Quarantine::connect(bool create) {
  std::unique_lock lock(mutex_);
  if (database_) return lock;
  const std::string path = options_.state + "/quarantine";
  if (!create && ::access(path.c_str(), F_OK) < 0 && errno == ENOENT) {
    return make_error(ErrorCode::not_found, "nothing is in quarantine under {}", quote(options_.state));
  }
  ENTOMB_TRY(make_state_folder(options_.state));
  ENTOMB_LET(folder_, private_folder(AT_FDCWD, path));
  ENTOMB_LET(blobs_, private_folder(folder_.get(), "sha256"));
  ENTOMB_LET(database_, Database::open_with_reserve(path + "/index.db", quarantine_migrations, &mutex_));
  return lock;
}

Result<Quarantine::Intake> Quarantine::begin(std::stop_token stop) {
  ENTOMB_LET(const auto lock, connect(true));
  ENTOMB_TRY(sweep_unlocked(folder_.get(), intake_prefix, [this](int intake, const std::string& name) {
    if (drop_unrecorded(intake)) (void)remove_folder(folder_.get(), name);
  }));
  ENTOMB_TRY(drop_expired());
  if (auto spare = std::exchange(spare_folder_, {})) return Intake(std::move(*spare), std::move(stop));
  ENTOMB_LET(Fd parent, open_at(folder_.get(), ".", O_RDONLY));
  ENTOMB_LET(TemporaryFolder folder, TemporaryFolder::make(std::move(parent), intake_prefix));
  return Intake(std::move(folder), std::move(stop));
}

void Quarantine::recycle(Intake intake) {
  constexpr size_t most_names = 32;  // A folder that has grown stays large, and slow to list.
  const auto names = list_folder(intake.folder_.fd());
  if (!names || names.value().size() > most_names) return;
  for (const std::string& name : names.value()) {
    if (::unlinkat(intake.folder_.fd(), name.c_str(), 0) < 0) return;
  }
  const std::lock_guard lock(mutex_);
  if (!spare_folder_) spare_folder_ = std::make_unique<TemporaryFolder>(std::move(intake.folder_));
}

// A commit that failed or crashed may have linked files that no row accounts for.
Result<> Quarantine::drop_unrecorded(int intake) {
  ENTOMB_LET(auto digests, list_folder(intake));
  for (std::string& digest : digests) digest.insert(0, "sha256:");
  return database_->transaction([&] { return release(digests); });
}

Result<> Quarantine::commit(const Intake& intake, Manifest& manifest, std::optional<Size> share,
                            std::vector<Skipped>& skipped) {
  for (const Artifact& artifact : manifest.artifacts) {
    ENTOMB_TRY(intake.go_on());
    if (intake.small_files_.contains(artifact.digest)) continue;
    ENTOMB_LET(const Fd file, open_at(intake.folder_.fd(), blob_name(artifact.digest), O_RDONLY));
    if (::fdatasync(file.get()) < 0) return store_error("cannot write the quarantine");
  }
  ENTOMB_LET(const auto lock, connect(true));
  auto committed = database_->transaction([&] { return admit(intake, manifest, share, skipped); });
  if (!committed) (void)drop_unrecorded(intake.folder_.fd());
  return committed;
}

// The new copy has just been hashed, so it replaces one that is there already, which may have been altered since.
Result<> Quarantine::store_blob(const Intake& intake, const Artifact& artifact) {
  const int64_t cost = cost_of(artifact.size);
  if (const auto small = intake.small_files_.find(artifact.digest); small != intake.small_files_.end()) {
    return database_->run(
        "INSERT INTO blobs VALUES (?, ?, CAST(? AS BLOB)) ON CONFLICT DO UPDATE SET bytes = excluded.bytes",
        {artifact.digest, cost, small->second});
  }
  ENTOMB_TRY(link_blob(intake, artifact.digest));
  return database_->run("INSERT INTO blobs VALUES (?, ?, NULL) ON CONFLICT DO UPDATE SET bytes = NULL",
                        {artifact.digest, cost});
}

Result<> Quarantine::link_blob(const Intake& intake, const std::string& digest) {
  constexpr const char* replacement = "replacement";
  const int from = intake.folder_.fd();
  const std::string name = blob_name(digest);
  if (::linkat(from, name.c_str(), blobs_.get(), name.c_str(), 0) == 0) return success();
  if (errno != EEXIST || ::linkat(from, name.c_str(), from, replacement, 0) < 0 ||
      ::renameat(from, replacement, blobs_.get(), name.c_str()) < 0) {
    return store_error("cannot write the quarantine");
  }
  ::unlinkat(from, replacement, 0);  // Renaming a file onto itself leaves both names.
  return success();
}

// The rows of discarded files still count in a share. They are only history, so the oldest give way to new files.
Result<> Quarantine::make_room(const Manifest& manifest, Size share) {
  int64_t needed = 0;
  for (const Artifact& artifact : manifest.artifacts) needed += cost_of(artifact.size) + cost_of_row(artifact);
  for (;;) {
    ENTOMB_LET(const int64_t held, held_by(manifest.principal));
    if (std::cmp_less_equal(held + needed, share.bytes)) return success();
    std::string oldest;
    ENTOMB_TRY(database_->run("SELECT job FROM manifests WHERE principal = ? AND discarded ORDER BY expires_ns LIMIT 1",
                              {manifest.principal}, [&](const Database::Row& row) { oldest = row.text(0); }));
    if (oldest.empty()) return success();
    ENTOMB_TRY(forget(oldest));
  }
}

Result<int64_t> Quarantine::held_by(const std::string& principal) {
  return database_->number("SELECT bytes FROM shares WHERE principal = ?", {principal});
}

Result<> Quarantine::admit(const Intake& intake, Manifest& manifest, std::optional<Size> share,
                           std::vector<Skipped>& skipped) {
  if (share) ENTOMB_TRY(make_room(manifest, *share));
  ENTOMB_LET(int64_t used, database_->number("SELECT bytes FROM usage"));
  ENTOMB_LET(int64_t own, held_by(manifest.principal));
  int64_t rows = 0;
  bool has_linked = false;
  std::vector<Artifact> admitted;
  for (Artifact artifact : manifest.artifacts) {
    ENTOMB_TRY(intake.go_on());
    ENTOMB_LET(const int64_t known,
               database_->number("SELECT count(*) FROM blobs WHERE digest = ?", {artifact.digest}));
    ENTOMB_LET(const int64_t held, database_->number("SELECT count(*) FROM holdings WHERE principal = ? AND digest = ?",
                                                     {manifest.principal, artifact.digest}));
    const int64_t cost = cost_of(artifact.size);
    const int64_t cost_to_principal = (held != 0 ? 0 : cost) + cost_of_row(artifact);
    if ((known == 0 && std::cmp_greater(used + cost, options_.capacity.bytes)) ||
        (share && std::cmp_greater(own + cost_to_principal, share->bytes))) {
      skipped.push_back({artifact.path, "store_full"});
      continue;
    }
    if (known == 0) used += cost;
    own += cost_to_principal;
    rows += cost_of_row(artifact);
    artifact.id = formatted("{}-{}", manifest.job, admitted.size());
    ENTOMB_TRY(store_blob(intake, artifact));
    has_linked |= !intake.small_files_.contains(artifact.digest);
    ENTOMB_TRY(database_->run("INSERT INTO holdings VALUES (?, ?, ?, 1) ON CONFLICT DO UPDATE SET uses = uses + 1",
                              {manifest.principal, artifact.digest, cost}));
    ENTOMB_TRY(database_->run("INSERT INTO artifacts VALUES (?, ?, ?, ?, ?, ?, 0)",
                              {manifest.job, artifact.id, artifact.path, static_cast<int64_t>(artifact.size),
                               artifact.digest, int64_t{artifact.executable}}));
    admitted.push_back(std::move(artifact));
  }
  manifest.artifacts = std::move(admitted);
  manifest.expires_ns = wall_time_ns() + options_.retention.count();
  if (has_linked && ::fsync(blobs_.get()) < 0) return store_error("cannot write the quarantine");
  return database_->run(
      "INSERT INTO manifests VALUES (?, ?, ?, ?, ?, ?, 0)",
      {manifest.job, manifest.principal, manifest.request_digest, manifest.commit, manifest.expires_ns, rows});
}

Result<Manifest> Quarantine::read_manifest(const std::string& job, const std::optional<std::string>& principal,
                                           const std::string* name) {
  Manifest manifest;
  ENTOMB_TRY(database_->run(
      "SELECT principal, request_digest, commit_id, expires_ns FROM manifests WHERE job = ?", {job},
      [&](const Database::Row& row) { manifest = {job, row.text(0), row.text(1), row.text(2), row.number(3)}; }));
  if (manifest.expires_ns <= wall_time_ns() || (principal && manifest.principal != *principal)) return no_such_job(job);
  const auto add = [&](const Database::Row& row) {
    manifest.artifacts.push_back({row.text(1), row.text(2), static_cast<uint64_t>(row.number(3)), row.text(4),
                                  row.number(5) != 0, static_cast<ArtifactState>(row.number(6))});
  };
  ENTOMB_TRY(name != nullptr ? database_->run("SELECT * FROM artifacts WHERE job = ?1 AND path = ?2 UNION ALL "
                                              "SELECT * FROM artifacts WHERE id = ?2 AND job = ?1",
                                              {job, *name}, add)
                             : database_->run("SELECT * FROM artifacts WHERE job = ? ORDER BY rowid", {job}, add));
  return manifest;
}

Result<Manifest> Quarantine::find(const std::string& job, const std::optional<std::string>& principal) {
  const auto lock = connect(false);
  if (!lock) return lock.error().is(ErrorCode::not_found) ? no_such_job(job) : lock.error();
  return read_manifest(job, principal, nullptr);
}

// Ids are hexadecimal, and so 'g' ends a prefix's range.
Result<std::vector<Manifest>> Quarantine::find_by_prefix(const std::string& start) {
  std::vector<Manifest> found;
  const auto lock = connect(false);
  if (!lock) return lock.error().is(ErrorCode::not_found) ? Result<std::vector<Manifest>>(found) : lock.error();
  ENTOMB_TRY(database_->run(
      "SELECT job, principal FROM manifests WHERE job >= ?1 AND job < ?1 || 'g' AND expires_ns > ?2 LIMIT 100",
      {start, wall_time_ns()}, [&](const Database::Row& row) { found.push_back({row.text(0), row.text(1)}); }));
  return found;
}

Result<std::vector<Manifest>> Quarantine::list() {
  std::vector<Manifest> manifests;
  const auto lock = connect(false);
  if (!lock) return lock.error().is(ErrorCode::not_found) ? Result<std::vector<Manifest>>(manifests) : lock.error();
  std::vector<std::string> jobs;
  ENTOMB_TRY(database_->run("SELECT job FROM manifests ORDER BY rowid", {},
                            [&](const Database::Row& row) { jobs.push_back(row.text(0)); }));
  for (const std::string& job : jobs) {
    auto manifest = read_manifest(job, {}, nullptr);
    if (!manifest && !manifest.error().is(ErrorCode::not_found)) return manifest.error();
    if (manifest) manifests.push_back(std::move(manifest.value()));
  }
  return manifests;
}

Result<Quarantine::Opened> Quarantine::open(const std::string& job, const std::string& name,
                                            const std::optional<std::string>& principal) {
  const auto lock = connect(false);
  if (!lock) return lock.error().is(ErrorCode::not_found) ? no_such_job(job) : lock.error();
  ENTOMB_LET(Manifest manifest, read_manifest(job, principal, &name));
  if (manifest.artifacts.empty())
    return make_error(ErrorCode::not_found, "the job {} has no artifact {}", quote(job), quote(name));
  Artifact& artifact = manifest.artifacts.back();  // An id wins over a file that is named like one.
  if (artifact.state == ArtifactState::discarded)
    return make_error(ErrorCode::not_found, "{} was discarded", quote(name));
  ENTOMB_LET(Fd file, open_blob(artifact.digest));
  if (struct stat status{}; ::fstat(file.get(), &status) < 0 || std::cmp_not_equal(status.st_size, artifact.size)) {
    return make_error(ErrorCode::digest_mismatch, "the stored copy of {} has been altered", quote(name));
  }
  return Opened{std::move(file), std::move(artifact)};
}

Result<std::vector<std::string>> Quarantine::paths_beneath(const std::string& job, const std::string& folder,
                                                           const std::string& principal) {
  ENTOMB_LET(const Manifest manifest, find(job, principal));
  std::vector<std::string> paths;
  for (const Artifact& artifact : manifest.artifacts) {
    if (folder.empty() || artifact.path.starts_with(folder + "/")) paths.push_back(artifact.path);
  }
  std::ranges::sort(paths);
  return paths;
}

Result<Fd> Quarantine::open_blob(const std::string& digest) {
  std::optional<std::string> bytes;
  ENTOMB_TRY(database_->run("SELECT bytes FROM blobs WHERE digest = ? AND bytes IS NOT NULL", {digest},
                            [&](const Database::Row& row) { bytes = row.text(0); }));
  if (!bytes) return open_at(blobs_.get(), blob_name(digest), O_RDONLY);
  Fd copy(::memfd_create("artifact", MFD_CLOEXEC));
  if (!copy) return store_error("cannot read the quarantine");
  ENTOMB_TRY(write_all(copy.get(), *bytes, "a copy of the artifact"));
  ::lseek(copy.get(), 0, SEEK_SET);
  return copy;
}

Result<> Quarantine::mark_adopted(const std::string& job) {
  ENTOMB_LET(const auto lock, connect(false));
  return database_->transaction([&]() -> Result<> {
    ENTOMB_LET(const int64_t state, database_->number("SELECT state FROM artifacts WHERE job = ? LIMIT 1", {job}));
    if (static_cast<ArtifactState>(state) == ArtifactState::discarded)
      return make_error(ErrorCode::not_found, "its files were discarded");
    return database_->run("UPDATE artifacts SET state = 1 WHERE job = ? AND state = 0", {job});
  });
}

// Deletes those of these files that no artifact needs. Must run in a transaction, so that none is admitted meanwhile.
Result<> Quarantine::release(const std::vector<std::string>& digests) {
  for (const std::string& digest : digests) {
    ENTOMB_LET(const int64_t needed,
               database_->number("SELECT 1 FROM artifacts WHERE digest = ? AND state != 2 LIMIT 1", {digest}));
    if (needed != 0) continue;
    if (::unlinkat(blobs_.get(), blob_name(digest).c_str(), 0) < 0 && errno != ENOENT)
      return store_error("cannot delete a file");
    ENTOMB_TRY(database_->run("DELETE FROM blobs WHERE digest = ?", {digest}));
  }
  return success();
}

Result<> Quarantine::drop_files(const std::string& job) {
  std::vector<std::string> digests;
  ENTOMB_TRY(database_->run("UPDATE artifacts SET state = 2 WHERE job = ? AND state != 2 RETURNING digest", {job},
                            [&](const Database::Row& row) { digests.push_back(row.text(0)); }));
  std::string principal;
  ENTOMB_TRY(database_->run("UPDATE manifests SET discarded = 1 WHERE job = ? RETURNING principal", {job},
                            [&](const Database::Row& row) { principal = row.text(0); }));
  for (const std::string& digest : digests) {
    ENTOMB_TRY(
        database_->run("UPDATE holdings SET uses = uses - 1 WHERE principal = ? AND digest = ?", {principal, digest}));
  }
  return release(digests);
}

Result<> Quarantine::forget(const std::string& job) {
  ENTOMB_TRY(drop_files(job));
  ENTOMB_TRY(database_->run("DELETE FROM artifacts WHERE job = ?", {job}));
  return database_->run("DELETE FROM manifests WHERE job = ?", {job});
}

Result<> Quarantine::discard(const std::string& job) {
  ENTOMB_LET(const auto lock, connect(false));
  ENTOMB_TRY(database_->transaction_that_frees([&] { return drop_files(job); }));
  database_->restore_reserve();
  return success();
}

Result<> Quarantine::drop_expired() {
  return database_->transaction([&]() -> Result<> {
    std::vector<std::string> jobs;
    ENTOMB_TRY(database_->run("SELECT job FROM manifests WHERE expires_ns <= ?", {wall_time_ns()},
                              [&](const Database::Row& row) { jobs.push_back(row.text(0)); }));
    for (const std::string& job : jobs) ENTOMB_TRY(forget(job));
    return success();
  });
}

Result<> Quarantine::expire() {
  const auto lock = connect(false);
  if (lock) return drop_expired();
  return lock.error().is(ErrorCode::not_found) ? Result<>(success()) : lock.error();
}

}  // namespace entomb
