#pragma once

#include "sandbox/init/command.hpp"
#include "sandbox/init/shutdown/census.hpp"
#include "sandbox/system/extended_status.hpp"

namespace entomb::launcher {

// Stops the background processes of a sandbox whose files are to be stored, and tells the supervisor of each tree in
// which that may have cut a writer short.
//
// First it waits a little for the trees to come to rest. Then come SIGTERM, the grace period and SIGKILL. A process
// that exits 0 has finished its work, and any other may not have. So a tree is unfinished if
//   - a process had one of its files open for writing, and did not exit 0;
//   - it has changed since the last command ended, and not all the children of init exited 0; or
//   - init cannot tell.
class Shutdown {
 public:
  enum class Aim { store_caches, save, save_and_stay_open };

  Shutdown(Sandbox& sandbox, Command& main) : sandbox_(sandbox), main_(main) {}

  // Before any command runs.
  Try<> find_caches() { return trees_.add_caches(sandbox_.order); }
  // Does nothing if no tree is to be stored. Otherwise only this may stop the main command from now on, unless it is to
  // stay open.
  Try<> begin(Aim aim);
  [[nodiscard]] bool has_begun() const { return phase_ != Phase::none; }
  [[nodiscard]] bool leaves_open() const { return has_begun() && aim_ == Aim::save_and_stay_open; }

  [[nodiscard]] int64_t next_check() const { return due_; }
  Try<> go_on();
  // The supervisor's own grace period is over. That has been running during the wait too, so the kill comes that much
  // later.
  void hurry();
  void note_death(pid_t process, int status) { census_.note_death(process, status); }
  // What changes after this is the work of background processes.
  void note_end_of_command();
  // Once every process is dead, and before the main command's end is reported. It can then begin again.
  Try<> report();

 private:
  enum class Phase { none, waiting, terminating, killed };
  using Cause = wire::Unfinished::Cause;

  void wait_once_more();
  // Returns whether any tree has changed since then.
  bool look_for_changes(ExtendedStatus::Time since);
  Try<> signal_all(int signal);
  Try<> judge();
  Try<> terminate(bool is_changing);
  Try<> kill();
  void take_census();
  Try<> tell_of_census();
  Try<> tell(uint32_t tree, Cause cause, const wire::FailedPath& path = {});

  Sandbox& sandbox_;
  Command& main_;
  StoredTrees trees_;
  Census census_;
  Phase phase_ = Phase::none;
  Aim aim_ = Aim::store_caches;
  int64_t due_ = never;
  int64_t wait_ends_ = 0;
  int64_t kill_by_ = never;
  ExtendedStatus::Time watched_since_{};
  std::optional<ExtendedStatus::Time> last_command_end_;
  bool is_unsure_ = false;
  std::array<bool, wire::Unfinished::image + 1> was_told_{};
};

}  // namespace entomb::launcher
