#pragma once

#include <sys/types.h>
#include <termios.h>

#include <memory>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"

namespace entomb::cli {

// Keeps the terminal on stdin raw while it lives. If this process is killed meanwhile, a child that waits for just that
// puts the terminal back.
class RawMode {
 public:
  static Result<std::unique_ptr<RawMode>> enter();
  RawMode(const RawMode&) = delete;
  // Drops what has been typed and not read, which may be the terminal's answer to the job.
  ~RawMode();

  // A shell sets its own modes while this process is stopped.
  void renew() const;

 private:
  explicit RawMode(const termios& usual);
  [[noreturn]] void guard(int parent_alive) const;

  termios usual_;
  termios raw_;
  pid_t guardian_ = -1;
  Fd alive_;  // The guardian waits for the end of this pipe.
};

}  // namespace entomb::cli
