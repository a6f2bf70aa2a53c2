#pragma once

#include <optional>

#include "sandbox/init/shutdown/stored_trees.hpp"

namespace entomb::launcher {

// Whether an image can do without the file at this path being whole.
inline bool is_temporary(std::string_view path) { return path.starts_with("/tmp/") || path.starts_with("/run/"); }

// The processes of a sandbox at one moment, the stored files that they have open for writing, and how each process
// then ends. The lists lie in static memory, so init has only one of these at a time.
class Census {
 public:
  static constexpr size_t most_processes = 4096;
  static constexpr size_t most_open_files = 4096;
  static constexpr uint32_t no_fd = UINT32_MAX;  // Of a file that is mapped.

  struct OpenFile {
    pid_t process;
    uint32_t fd;
    uint32_t tree;
    uint64_t inode;
    wire::FailedPath path;  // Empty if the process has hidden it, by making itself undumpable.
  };

  // Replaces the lists. It fails if they do not fit, or at the deadline.
  Try<> take(const StoredTrees& trees, int64_t deadline);
  // For each child that init has reaped.
  void note_death(pid_t process, int status);

  // A log is of use wherever it ends. This is one that has a log's name, or is some process's stderr.
  [[nodiscard]] bool is_log(std::string_view path, uint64_t inode) const;
  // It leaves out locks and SQLite's databases, which are made to outlive a sudden death.
  [[nodiscard]] std::span<const OpenFile> open_files() const;

  // These two are for when every process is dead.
  [[nodiscard]] bool was_finished(const OpenFile& file) const;
  [[nodiscard]] bool have_all_exited_zero() const;

  struct Process {
    pid_t id;
    pid_t parent;
    bool handles_sigterm;
    bool has_written;           // Anything, anywhere.
    std::optional<int> status;  // Only if init has reaped it.
  };

 private:
  Try<> add_process(int folder, pid_t id, const StoredTrees& trees, int64_t deadline);
  Try<> add_if_written(int folder, pid_t id, const char* fd, const StoredTrees& trees);
  Try<> add_mappings(int folder, pid_t id, const StoredTrees& trees, int64_t deadline);
  Try<> add_file(OpenFile file, std::string_view path);
  [[nodiscard]] std::span<Process> processes() const;
  [[nodiscard]] Process* find(pid_t id) const;
  [[nodiscard]] bool has_ended_cleanly(const Process& process) const;

  size_t process_count_ = 0;
  size_t file_count_ = 0;
  std::array<uint64_t, 64> error_logs_;  // The inodes of stderr files. Any further one counts as an ordinary file.
  size_t error_log_count_ = 0;
};

}  // namespace entomb::launcher
