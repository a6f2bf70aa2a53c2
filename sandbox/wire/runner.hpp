#pragma once

#include <sched.h>

#include "sandbox/wire/wire.hpp"

// A runner's socket is a stream: a CommandSpec, its strings, the bytes of a stdin file, Entry records up to one of kind
// `go`, and Piece records. Its first bytes carry these fds, as far as it needs them: the log of given files, those of
// PartnerEnds, and the dump for a warm start or the program itself.
namespace entomb::wire {

enum class Stdin : uint32_t { none, file, pipe };

struct CommandSpec {
  // What the runner does once it has staged the entries.
  enum class Action : uint32_t {
    execute,
    open,  // Exits, and leaves its sandbox open.
    put,   // Writes the pieces.
    get,   // Prints the pieces of the path that is its only argument.
  };
  Action action = Action::execute;
  Stdin standard_input = Stdin::none;
  bool keep_files = false;
  bool seal_home = false;    // With `keep_files`, the home is handed over read-only.
  bool keep_layers = false;  // With `keep_files`, they are left at wire::kept_layers.
  bool saves_image = false;  // With `keep_layers`, if it exits 0.
  bool notes_given = false;  // See given.hpp.
  bool stdout_to_null = false;
  bool stderr_to_null = false;
  bool is_warm = false;
  bool has_partner = false;
  bool brings_program = false;  // As an fd.
  // The runner is to take these two variables from the user's account.
  bool adds_home = false;
  bool adds_user = false;
  uint16_t terminal_rows = 0;  // 0 for no terminal.
  uint16_t terminal_columns = 0;
  // A put or a get stays in the workspace and the home, follows no link and enters no other mount.
  bool confined = false;
  bool outlives_oom_kill = false;  // The kernel's victim dies alone.
  uint64_t memory = 0;
  uint64_t pids = 0;
  WorkspaceCaps workspace;  // Of a main command.
  uint64_t stack = 0;
  uint64_t hard_stack = 0;  // 0 keeps Entomb's own.
  uint64_t stdin_bytes = 0;
  int64_t cpu_ns = 0;  // 0 for no limit.
  int64_t wall_ns = 0;
  int64_t grace_ns = 0;
  int64_t host_cores = 1;  // How many can spend the CPU limit at once.
  cpu_set_t cores{};
  uint64_t piece_count = 0;  // Of a put.
  uint64_t most_bytes = 0;   // These two bound a get.
  uint64_t most_files = 0;
  // The strings, each ending in NUL: the working folder, the search path, the user, the arguments, the environment.
  uint32_t argument_count = 0;
  uint32_t variable_count = 0;
  uint32_t string_bytes = 0;

  // A stdin file is in the command's cgroup, so this is added to its limit and taken from its peak. The kernel's index
  // of the pages takes about a 450th of their size.
  [[nodiscard]] constexpr uint64_t memory_for_stdin() const { return (stdin_bytes + stdin_bytes / 450) / 4096 * 4096; }
};

// A part of the inputs. It is followed by its name, which is one path component, and by `size` bytes of content.
struct Entry {
  enum class Kind : uint32_t {
    enter,  // Makes the folder if need be, and goes into it.
    leave,  // Gives the current folder its mode and time, unless `mode` is 0, and goes up.
    file,
    link,
    jump,  // Goes to the folder whose absolute path is the name: the workspace or the home.
    go,
  };
  Kind kind = Kind::go;
  uint32_t input = 0;
  uint32_t mode = 0;
  uint32_t name_size = 0;
  uint64_t size = 0;
  timespec modified{};
};

// A FilePiece. It is followed by its path, and by `size` bytes.
struct Piece {
  static constexpr size_t most_printed_bytes = size_t{128} << 10;
  static constexpr size_t deepest = 256;  // In folders, beneath the path of a get.

  enum class Kind : uint32_t { file, folder, link, other };
  Kind kind = Kind::file;
  uint32_t mode = 0;
  uint64_t path_size = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
};

}  // namespace entomb::wire
