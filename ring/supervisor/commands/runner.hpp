#pragma once

#include "sandbox/wire/init.hpp"
#include "sandbox/wire/message.hpp"

namespace entomb {

// The supervisor's ends of a runner: a confined process in a sandbox, which waits to be told its command.
struct Runner {
  // Takes the fds of a `ready` report from `next` on, and moves `next` past them.
  static Runner take(uint32_t number, PassedFds& fds, size_t& next, bool piped_stdin) {
    Runner runner{number, std::move(fds[next]), std::move(fds[next + 1]), std::move(fds[next + 2])};
    next += 3;
    if (piped_stdin) runner.in = std::move(fds[next++]);
    return runner;
  }

  uint32_t number = wire::main_command;
  Fd socket;
  Fd out;
  Fd err;
  Fd in;
};

}  // namespace entomb
