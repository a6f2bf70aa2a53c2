#pragma once

#include <optional>

#include "sandbox/init/command.hpp"
#include "sandbox/init/pause.hpp"
#include "sandbox/init/shutdown/shutdown.hpp"

namespace entomb::launcher {

// Init's loop. It reaps, follows the supervisor's instructions and gives each command its turn, until the main command
// has ended and every other process is dead.
class Watch {
 public:
  // `handovers` has room for wire::max_commands, in memory that runners will share. `deaths` is a signalfd for SIGCHLD.
  Watch(Sandbox& sandbox, Command& main, Shutdown& shutdown, Handover* handovers, int deaths)
      : sandbox_(sandbox), main_(main), shutdown_(shutdown), handovers_(handovers), deaths_(deaths) {}

  // On a failure, as when the supervisor has left, processes may still live.
  Try<> run();

 private:
  // Waits for events, but no longer than until the next check is due.
  Try<> take_turn();
  Try<> reap(int flags);
  void note_suspension(pid_t child, int signal) const;
  Try<> obey();
  [[nodiscard]] Try<> report_use() const;
  Try<> obey_for_all(wire::Instruction::Kind kind);
  Try<> answer(const Try<>& outcome, std::span<const int> fds = {}) const;
  Try<> send_layers() const;
  Try<> come_to_rest();
  [[nodiscard]] bool has_processes() const;
  Try<> stop_what_main_has_left();
  Try<> prepare(uint32_t number, bool in_used_group);
  std::optional<Command::OwnGroup> take_used_group();
  Try<> settle_commands(bool after_death);
  void note_sandbox_stop();
  // The places of the further commands, some of which may be empty.
  [[nodiscard]] std::span<std::optional<Command>> places() const;

  Sandbox& sandbox_;
  Command& main_;
  Shutdown& shutdown_;
  Pause pause_;
  Handover* handovers_;
  int deaths_;
  size_t used_places_ = 0;
  bool has_children_ = true;
};

}  // namespace entomb::launcher
