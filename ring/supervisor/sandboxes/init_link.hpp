#pragma once

#include "ring/supervisor/pool/exit_watch.hpp"
#include "sandbox/wire/init.hpp"
#include "sandbox/wire/message.hpp"

namespace entomb {

// The loop's side of a sandbox's init: instructions go out, and reports come in.
class InitLink {
 public:
  struct Handlers {
    // The last one is the main command's `ended`.
    std::function<void(const wire::Report&, PassedFds&)> on_report;
    // In place of that: init has died, and every process of the sandbox with it.
    std::function<void()> on_vanished;
  };

  InitLink(Loop& loop, Handlers handlers) : loop_(loop), handlers_(std::move(handlers)) {}

  // Both must last until stop().
  void start(int control, ExitWatch& exit);
  void stop();
  // If an instruction cannot be sent, init is made to exit, since nothing else could be relied on.
  void send(wire::Instruction::Kind kind, uint32_t command, std::span<const int> fds = {}) const;
  // After the last report. Even a resident init exits on this.
  void dismiss(Loop::Callback on_exited);

 private:
  void await_reports();
  void take_reports();

  Loop& loop_;
  Handlers handlers_;
  int control_ = -1;
  ExitWatch* exit_ = nullptr;
  Pending event_;
};

}  // namespace entomb
