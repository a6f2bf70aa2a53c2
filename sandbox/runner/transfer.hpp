#pragma once

#include "sandbox/runner/staging.hpp"

// The work of `put` and `get`. It is done by a runner, inside the sandbox, so no path can lead anywhere else. Other
// processes may be changing the files meanwhile.
namespace entomb::launcher {

// Writes the spec's pieces, whose paths are absolute. A file or a link replaces whatever has its name, except a folder.
Try<> put_pieces(RunnerStream& stream, const wire::CommandSpec& spec, const GivenLog& given);

// Prints the file at `path`, or the folder there with all that it holds. A link is followed only in `path` itself.
Try<> print_pieces(char* path, const wire::CommandSpec& spec, wire::FailedPath& failed_path);

}  // namespace entomb::launcher
