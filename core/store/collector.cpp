#include "core/store/collector.hpp"

#include <sys/statvfs.h>

#include <climits>
#include <ctime>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr size_t deepest = 64;
constexpr size_t longest_path = 1024;
constexpr size_t most_skipped = 1000;

const char* kind_of(mode_t mode) {
  return S_ISLNK(mode) ? "symlink" : S_ISFIFO(mode) ? "fifo" : S_ISSOCK(mode) ? "socket" : "device";
}

uint64_t mount_of(int fd) {
  struct statx status{};
  ::statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status);
  return status.stx_mnt_id;
}

Fd open_entry(const WalkEntry& entry) {
  return Fd(::openat(entry.folder, entry.name().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
}

Error lack_of_room(std::optional<Size> share) {
  if (!share) return {"store_full", "the quarantine is full; discard jobs, or raise --store-size"};
  return make_error(ErrorCode::store_full,
                    "the quarantine is full, or this principal's {} of it; discard jobs, or raise --store-size or the "
                    "policy's max_stored",
                    to_string(*share));
}

Duration thread_cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

Collector::Collector(Quarantine& store, const Limits& limits, std::optional<Size> share, Patience patience)
    : store_(store),
      bytes_left_(limits.artifacts.bytes),
      most_files_(limits.artifact_files),
      share_(share),
      patience_(std::move(patience)) {
  if (patience_.search) search_end_ = thread_cpu_time() + *patience_.search;
}

bool Collector::is_out_of_patience() const {
  return patience_.stop.stop_requested() || (search_end_ && thread_cpu_time() > *search_end_);
}

// A read-only mount shows the host's files, which the supervisor may be able to read where the job could not.
bool Collector::is_of_host(int fd) const {
  struct statvfs mount{};
  if (::fstatvfs(fd, &mount) == 0 && (mount.f_flag & ST_RDONLY) == 0) return false;
  return !root_mount_ || mount_of(fd) != root_mount_;
}

void Collector::collect_from_root(int root, const std::vector<std::string>& patterns, std::string_view prefix) {
  if (patterns.empty()) return;
  root_mount_ = mount_of(root);
  collect(root, patterns, prefix);
  root_mount_.reset();
}

void Collector::take_spool(Spool& spool, const std::string& name) {
  reserve(name);
  if (most_files_ == 0) return skip(name, "too_many");
  auto finished = spool.finish();
  if (!finished) {
    error_ = finished.error();
    return skip(name, "store_failed");
  }
  auto& [intake, size, digest] = finished.value();
  require(!intake_ && size <= bytes_left_, "a spool comes first, and within the limit");
  intake_.emplace(std::move(intake)).stop_on(patience_.stop);
  bytes_left_ -= size;
  artifacts_.push_back({"", name, size, std::move(digest)});
}

void Collector::collect(int root, const std::vector<std::string>& patterns, std::string_view prefix) {
  if (patterns.empty()) return;
  prefix_ = prefix;
  patterns_.clear();
  for (const std::string& pattern : patterns) patterns_.push_back({prefix_ + pattern, Glob(pattern)});
  if (!is_of_host(root)) {
    auto folder = open_at(root, ".", O_RDONLY | O_DIRECTORY);
    const auto walked = folder ? walk(std::move(folder.value())) : folder.error();
    if (!walked && !error_) error_ = walked.error();
    if (!walked) return;  // Nothing is known of what the patterns would have matched.
  }
  for (const Pattern& pattern : patterns_) {
    if (!pattern.matched) skipped_.push_back({pattern.text, "no_match"});
  }
}

void Collector::with_room_for(Size bytes, uint64_t files, const std::function<void()>& collecting) {
  const uint64_t bytes_held_back = bytes_left_ - std::min(bytes_left_, bytes.bytes);
  const uint64_t files_left = most_files_ - artifacts_.size();
  const uint64_t files_held_back = files_left - std::min(files_left, files);
  bytes_left_ -= bytes_held_back;
  most_files_ -= files_held_back;
  collecting();
  bytes_left_ += bytes_held_back;
  most_files_ += files_held_back;
}

Result<Glob::Match> Collector::match(const WalkEntry& entry) {
  auto best = Glob::Match::no;
  for (Pattern& pattern : patterns_) {
    if (is_out_of_patience()) return make_error(ErrorCode::collect_cancelled, "the job was cancelled");
    const Glob::Match match = pattern.glob.match(entry.path);
    pattern.matched |= match == Glob::Match::yes && !S_ISDIR(entry.status.st_mode);
    best = std::max(best, match);
  }
  return best;
}

Result<bool> Collector::visit(const WalkEntry& entry) {
  if (Clock::now() > patience_.deadline) return make_error(ErrorCode::collect_timeout, "it took too long");
  const bool is_folder = S_ISDIR(entry.status.st_mode);
  ENTOMB_LET(const Glob::Match best, match(entry));
  if (best < (is_folder ? Glob::Match::deeper : Glob::Match::yes)) return false;
  const std::string path = prefix_ + join(entry.path, "/");
  if ((entry.path.size() == 1 && entry.name() == "~" && !prefix_.ends_with("~/")) || paths_.contains(path)) {
    skip(path, "reserved_name");
  } else if (path.size() > longest_path || (is_folder && entry.path.size() >= deepest)) {
    skip(path, "too_deep");
  } else if (is_folder) {
    return may_enter(entry, path);
  } else {
    const Duration before = thread_cpu_time();
    take(entry, path);
    if (search_end_) *search_end_ += thread_cpu_time() - before;
  }
  return false;
}

bool Collector::may_enter(const WalkEntry& entry, const std::string& path) {
  const bool is_kernels = root_mount_ && entry.path.size() == 1 &&
                          (entry.name() == "proc" || entry.name() == "sys" || entry.name() == "dev");
  const Fd folder = open_entry(entry);
  const bool readable = folder && ::faccessat(folder.get(), ".", X_OK, AT_EACCESS) == 0;
  if (readable && !is_kernels && !is_of_host(folder.get())) return true;
  skip(path, readable ? "mount" : "unreadable");
  return false;
}

void Collector::take(const WalkEntry& entry, const std::string& path) {
  const auto size = static_cast<uint64_t>(entry.status.st_size);
  if (!S_ISREG(entry.status.st_mode)) return skip(path, kind_of(entry.status.st_mode));
  if (size > bytes_left_) return skip(path, "too_large");
  if (artifacts_.size() >= most_files_) return skip(path, "too_many");
  const Fd file = open_entry(entry);
  if (!file || is_of_host(file.get())) return skip(path, file ? "mount" : "unreadable");
  auto digest = store(file.get(), size);
  if (!digest) {
    if (!error_) error_ = digest.error();
    return skip(path, "store_failed");
  }
  bytes_left_ -= size;
  paths_.insert(path);
  artifacts_.push_back({"", path, size, std::move(digest.value()), (entry.status.st_mode & 0111) != 0});
}

Result<std::string> Collector::store(int file, uint64_t size) {
  if (!intake_) {
    ENTOMB_LET(Quarantine::Intake intake, store_.begin(patience_.stop));
    intake_.emplace(std::move(intake));
  }
  return intake_->add(file, size);
}

void Collector::skip(const std::string& path, std::string_view reason) {
  if (skipped_.size() < most_skipped) return skipped_.push_back({path, std::string(reason)});
  ++unlisted_;
}

void Collector::finish(JobResult& result) {
  if (intake_ && !artifacts_.empty()) {
    Manifest manifest{result.id, result.principal, result.request_digest, result.commit, 0, artifacts_};
    std::vector<Skipped> refused;
    if (const auto committed = store_.commit(*intake_, manifest, share_, refused)) {
      store_.recycle(std::move(*intake_));
      result.artifacts = std::move(manifest.artifacts);
      if (!refused.empty()) error_ = lack_of_room(share_);
      for (const Skipped& file : refused) skip(file.path, file.reason);
    } else {
      error_ = committed.error();
      for (const Artifact& artifact : artifacts_) skip(artifact.path, "store_failed");
    }
  }
  result.skipped = std::move(skipped_);
  if (unlisted_ > 0) result.warnings.push_back(formatted("{} more files were skipped than are listed", unlisted_));
  if (error_ && !result.error) {
    result.error = Error{error_->is(ErrorCode::system) ? std::string(name_of(ErrorCode::state_failed)) : error_->code,
                         "cannot collect every file: " + error_->message};
  }
}

}  // namespace entomb
