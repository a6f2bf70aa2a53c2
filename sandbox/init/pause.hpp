#pragma once

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// Stops every process of an open sandbox, so that its files can be copied as they were at one instant.
//
// Parents are stopped before their children and go on after them, so a shell does not find its job stopped. A process
// that was stopped already stays so.
class Pause {
 public:
  // It fails if new processes keep appearing. end() is due in any case.
  Try<> begin();
  void end();
  [[nodiscard]] bool is_active() const { return is_active_; }

 private:
  Try<bool> stop_those_that_run();

  pid_t highest_ = 0;
  bool is_active_ = false;
};

}  // namespace entomb::launcher
