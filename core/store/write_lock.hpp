#pragma once

#include <mutex>
#include <string>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"
#include "core/text/units.hpp"

namespace entomb {

// The lock file by which processes take turns to write to a database.
//
// The file's modification time tells a busy holder from a stopped one. A holder renews it while it works, and waiters
// give up once it has stood still for `lock_patience`. The first to give up sets it to zero, so that those queued
// behind fail at once, instead of each waiting as long again.
class WriteLock {
 public:
  static Result<WriteLock> open(std::string path);

  // The caller holds `guard`, if it gives one. That is unlocked while this waits.
  Result<> acquire(std::mutex* guard);
  [[nodiscard]] bool try_acquire();
  // The holder calls this between the steps of its work. Most calls only read the clock.
  void show_progress();
  void release();
  [[nodiscard]] bool is_held() const { return is_held_; }

 private:
  [[nodiscard]] Duration last_progress() const;
  [[nodiscard]] Error held_by_another() const;

  std::string path_;
  Fd file_;
  bool is_held_ = false;
  Clock::time_point next_progress_;
};

}  // namespace entomb
