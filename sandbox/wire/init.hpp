#pragma once

#include "sandbox/wire/launcher.hpp"
#include "sandbox/wire/warm.hpp"
#include "sandbox/wire/wire.hpp"

// The messages on a sandbox's control socket, between the supervisor and init.
namespace entomb::wire {

// Commands are numbered within their sandbox. The main command stands for the whole sandbox: it has the sandbox's own
// cgroup, and when it has ended every process is dead. In a job it is the only one. In an open sandbox it stages the
// inputs, and then lasts, without a process, until it is stopped.
constexpr uint32_t main_command = 0;

// How many further commands init can watch: those that run, and those that have left background processes.
constexpr size_t max_commands = 256;

struct Instruction {
  enum class Kind : uint32_t {
    prepare,                // Forks a runner for the command, in cgroups that serve only that one.
    prepare_in_used_group,  // The same, in those of a command that has just ended if they are as good as new.
    terminate,
    kill,
    kill_background,  // What a command that has ended left behind.
    make_sockets,     // The supervisor reaches the sandbox's own servers through them.
    measure,          // Init answers with `measured` for each command that runs, and last for the main one.
    renew,            // To a resident init whose job has ended. It answers with `ready`, or fails and exits.
    drain,  // Carries the output pipes of a command that has ended, which its background processes still write to.
    // The rest are for an open sandbox. Each but the first and the last is answered with a report of kind `answer`.
    prepare_to_store,  // It is about to be stopped, and its caches are then to be stored.
    come_to_rest,      // Ends its background processes as for a save, but leaves it open.
    show_layers,       // The answer carries a mount namespace that has wire::kept_layers.
    pause,             // Stops every process, until `resume`.
    resume,
  };
  Kind kind = Kind::kill;
  uint32_t command = main_command;
};

// The path that a failure is about, as far as it fits. It ends at its first NUL, if it has one.
using FailedPath = std::array<char, 256>;

// Something that a command tried in vain, as far as init could tell.
struct Clue {
  enum class Kind : uint32_t {
    // These have a path as their text.
    missing_program,
    missing_file,
    missing_probe,  // It only asked whether the path is there.
    unreadable,
    read_only,
    call,             // `number` is that of the system call.
    connection,       // The text begins with an IPv6 address, or a mapped IPv4 one, as 16 bytes. `number` is the port.
    binding,          // Likewise. It is noted whether or not it fails.
    foreign_binding,  // Likewise, to an address that the sandbox does not have.
    lookup,           // The text is a host name.
  };
  static constexpr size_t most = 1024;  // For each command. Past that, the one that was seen longest ago gives way.

  Kind kind = Kind::call;
  uint32_t number = 0;
  uint64_t count = 0;
  uint64_t last_seen = 0;  // Larger for a later one.
};

// A tree that is not to be stored, since stopping the background processes may have cut a writer short.
struct Unfinished {
  // For the first two, the report's `failed_path` names a file, or is empty.
  enum class Cause : uint32_t { open_file, changing, unknown };
  static constexpr uint32_t image = max_mounts;

  Cause cause = Cause::unknown;
  uint32_t tree = image;  // A cache has the number of its mount.
};

// What a command is using at one moment. A figure that cannot be read is 0.
struct Use {
  int64_t cpu_ns = 0;
  uint64_t memory = 0;
  uint64_t file_bytes = 0;  // On the whole file system that holds the sandbox's files.
};

struct Report {
  enum class Kind : uint8_t {
    // From the runner. Carries its socket, stdout and stderr, and stdin if that is a pipe. An init's first one has
    // init's pidfd before them, and those of NetworkSocket after them. Its `failure` says why those for interception
    // are missing.
    ready,
    terminal,  // Before `started`. Carries the master side of the command's terminal.
    started,   // For the main command of a sandbox on a watched disk, it carries the user namespace and /proc.
    // A failure skips ahead to this. For the main command it carries the fds of SandboxFiles, if they were asked for.
    ended,
    killed_in_background,  // Of what a command had left behind: one process for memory, or all at its CPU limit.
    background_gone,       // Nothing is left of a command whose end was reported with `lingers`.
    sockets,     // Carries an unconnected TCP socket for IPv4, and one for IPv6, as far as they could be made.
    unfinished,  // Before the main command's `ended`, or the answer to `come_to_rest`; once at most for each tree.
    answer,      // To an instruction. It may have a `failure`.
    measured,    // It has `use`.
    clue,        // Before `ended`, in a sandbox that is explained. Its text is in `failed_path`.
  };
  Kind kind = Kind::ended;
  bool unprompted = false;     // It ended before any instruction to stop it, or its sandbox, arrived.
  bool took_spec = false;      // If not, the runner died while it was waiting for its command.
  bool lingers = false;        // It has left background processes.
  bool out_of_memory = false;  // At its own limit, or its sandbox's.
  bool starved = false;        // The OOM killer acted for a limit that all sandboxes share, or for the host.
  bool over_cpu = false;
  bool over_wall = false;
  bool pids_hit = false;
  bool workspace_full = false;
  bool files_full = false;
  ColdStart cold_start = ColdStart::none;
  uint32_t command = main_command;
  Failure failure;
  int status = 0;
  int64_t started_ns = 0;  // CLOCK_MONOTONIC; 0 if the command was never executed.
  int64_t wall_ns = 0;
  int64_t user_ns = 0;
  int64_t system_ns = 0;
  uint64_t peak_memory = 0;
  uint64_t max_rss = 0;
  uint64_t disk_reads = 0;  // In blocks of 512 bytes.
  Clue clue;
  Use use;
  Unfinished unfinished;
  FailedPath failed_path{};
};

}  // namespace entomb::wire
