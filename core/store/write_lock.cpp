#include "core/store/write_lock.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <thread>

#include "core/base/file_lock.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr std::chrono::seconds progress_interval{1};
// Even for holders that make progress.
constexpr std::chrono::minutes longest_wait_for_writers{2};

void pause_without(std::mutex* guard) {
  if (guard != nullptr) guard->unlock();
  std::this_thread::sleep_for(lock_pause);
  if (guard != nullptr) guard->lock();
}

}  // namespace

Result<WriteLock> WriteLock::open(std::string path) {
  WriteLock lock;
  ENTOMB_LET(lock.file_, open_at(AT_FDCWD, path, O_RDWR | O_CREAT, 0600));
  lock.path_ = std::move(path);
  return lock;
}

bool WriteLock::try_acquire() {
  is_held_ = ::flock(file_.get(), LOCK_EX | LOCK_NB) == 0;
  if (is_held_) show_progress();
  return is_held_;
}

Result<> WriteLock::acquire(std::mutex* guard) {
  const Clock::time_point began = Clock::now();
  Clock::time_point seen_at = began;
  Duration seen{};
  while (!try_acquire()) {
    if (errno != EWOULDBLOCK) return os_error("cannot lock " + quote(path_), errno, ErrorCode::state_failed);
    pause_without(guard);
    const Clock::time_point now = Clock::now();
    const Duration progress = last_progress();
    if (std::exchange(seen, progress) != progress) seen_at = now;
    const bool is_stuck = progress == Duration::zero() || now - seen_at > lock_patience;
    if (!is_stuck && now - began < longest_wait_for_writers) continue;
    if (try_acquire()) break;
    constexpr std::array<timespec, 2> zero{};
    if (is_stuck) ::futimens(file_.get(), zero.data());
    return held_by_another();
  }
  return success();
}

void WriteLock::show_progress() {
  const Clock::time_point now = Clock::now();
  if (now < next_progress_) return;
  ::futimens(file_.get(), nullptr);
  next_progress_ = now + progress_interval;
}

void WriteLock::release() {
  ::flock(file_.get(), LOCK_UN);
  is_held_ = false;
}

Duration WriteLock::last_progress() const {
  struct stat status{};
  ::fstat(file_.get(), &status);
  return std::chrono::seconds(status.st_mtim.tv_sec) + Duration(status.st_mtim.tv_nsec);
}

Error WriteLock::held_by_another() const {
  return make_error(ErrorCode::state_failed, "another process keeps {} locked", quote(path_))
      .with_fix("it may have been stopped: find it with lslocks, and resume or end it");
}

}  // namespace entomb
