#pragma once

#include "sandbox/runner/staging.hpp"

// What a runner can make of its stdin, stdout and stderr.
namespace entomb::launcher {

// Puts one end of a new pipe at `target` and returns the other. Made here, the pipe belongs to the job's user.
Try<Fd> make_pipe(int target);
Try<> connect_to_nothing(int stream);
// Fills the empty memfd `file` from the stream, seals it, and makes it stdin.
Try<> stage_stdin(RunnerStream& stream, int file, uint64_t size);
struct Terminal {
  Fd master;
  Fd slave;
};
// Makes a terminal of the sandbox's own, as the controlling one and as all three streams.
Try<Terminal> make_terminal(uint16_t rows, uint16_t columns);
// Takes the pipes to and from the partner, and waits until that is as far, so that neither's clock runs for the other's
// set-up.
Try<> join_partner(RunnerStream& stream);

}  // namespace entomb::launcher
