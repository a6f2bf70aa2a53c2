#pragma once

#include <sched.h>
#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>

// What the supervisor, the launcher, init and the runner say to each other. All are one build, so the messages are
// plain structs.
namespace entomb::wire {

// The job's ids inside its user namespace.
constexpr uid_t job_id = 1000;

// All jobs share one quota of pipe pages, so pipes start small and the supervisor grows the busy ones.
constexpr size_t first_pipe_size = 16384;

// On the job's loopback. No job can bind a port this low, so it is never in a job's way.
constexpr uint16_t proxy_port = 888;

// On cgroup v2 the jobs' groups are in this folder, which holds the limit on them all. Their inits are beside it.
constexpr const char* v2_jobs_folder = "jobs";

constexpr size_t max_hierarchies = 4;
constexpr size_t max_mounts = 72;

// The fds that the keeper is executed with.
constexpr int launcher_socket = 3;
constexpr int launcher_image = 4;
constexpr int state_lock = 5;  // Only if the supervisor keeps records.

// Where a failure happened. sandbox/supervisor/reports/explain.cpp turns it into a message.
enum class Step : uint32_t {
  none,
  resources,
  calls,  // The index is one of watch_calls.
  user_namespace,
  map_ids,
  network,
  root,
  proc,
  mount_source,
  mount_changed,
  mount_outlived,  // The source is a dead job's, and the launcher that ran that job has died.
  mount_unreadable,
  mount_target,
  overlay,
  workspace,
  cgroup,
  limits,
  stack,
  cores,
  privileges,
  seccomp,
  inputs,
  cwd,
  exec,
};

// Init watches a job with these calls, so a host that refuses one refuses the job.
constexpr const char* watch_calls[] = {"close", "close_range", "pread64", "fstatfs",
                                       "ppoll", "kill",        "wait4",   "getrusage"};

struct Failure {
  Step step = Step::none;
  int error = 0;
  uint32_t index = 0;  // Of the mount or the input.
};

// The first message to the keeper: the host ids of every job.
struct Identity {
  uid_t uid = 0;
  gid_t gid = 0;
  bool privileged = false;  // The supervisor is root, and jobs are not.
};

// The second, which the keeper passes on to the launcher. It carries a folder fd for each cgroup hierarchy.
struct Hierarchies {
  bool unified = false;  // cgroup v2.
  bool limit_swap = false;
  // Which of the folders serves each purpose, or -1.
  int memory = -1;
  int pids = -1;
  int cpu_usage = -1;
  std::array<char, 32> folder_name{};
};

struct Mount {
  enum class Kind : uint8_t {
    read_only,
    overlay,
    scratch,  // Takes the place of the workspace's tmpfs. If there is one, it comes first.
  };
  // The last two each take the order's next fd.
  enum class Origin : uint8_t { host, dead_job, tree };
  uint64_t device = 0;  // What the supervisor found at `from`.
  uint64_t inode = 0;
  uint32_t from = 0;  // Offsets into Order::text.
  uint32_t to = 0;
  Kind kind = Kind::read_only;
  Origin origin = Origin::host;
  bool folder = false;
  bool in_root = false;  // Its mount point must be part of the read-only root.
};

// Every later message to the launcher. It is sent without the unused end of `text`.
struct Order {
  enum class Kind : uint8_t {
    build,    // Carries the new sandbox's control socket, and then its mounts' fds.
    release,  // Removes the cgroups of a sandbox that is gone.
  };
  Kind kind = Kind::build;
  bool piped_stdin = false;
  bool pinned = false;
  bool proxied = false;
  bool recycle = false;       // Init is to say whether its network namespace can serve another job.
  bool used_network = false;  // The last fd is such a namespace.
  // Names the job's own cgroups. On v1, `slot` names those without the memory controller, which a later job can use:
  // it is `group` if they are new, and in a release it is 0 if they are to stay.
  uint64_t group = 0;
  uint64_t slot = 0;
  uint64_t root_key = 0;  // Equal for orders with the same mount points in the root.
  uint64_t workspace_bytes = 0;
  uint64_t workspace_files = 0;
  uint32_t mount_count = 0;
  std::array<Mount, max_mounts> mounts{};
  std::array<char, 60000> text;
};

// To init, on the control socket.
enum class Signal : uint8_t { terminate, kill };

// If the command exists but cannot be found by exec: the link's target or the interpreter that is absent. It ends at
// its first NUL, if it has one.
using MissingPath = std::array<char, 256>;

// On the control socket: in the order of `Kind`. A failure skips ahead to `ended`.
struct Report {
  enum class Kind : uint8_t {
    ready,  // Carries init's pidfd, the plan socket, stdout and stderr; then stdin and the proxy's socket, if any.
    started,
    ended,      // Every process but init is dead. If the plan asks, carries the fds of SandboxFiles.
    untouched,  // Carries the network namespace, which is as it was when new.
  };
  Kind kind = Kind::ended;
  bool unprompted = false;
  bool out_of_memory = false;  // At the job's own limit.
  bool starved = false;        // The OOM killer acted for a limit that the job shares with others, or for the host.
  bool over_cpu = false;
  bool over_wall = false;
  bool pids_hit = false;
  bool workspace_full = false;
  bool files_full = false;
  Failure failure;
  int status = 0;
  int64_t started_ns = 0;  // CLOCK_MONOTONIC; 0 if the command was never executed.
  int64_t wall_ns = 0;
  int64_t user_ns = 0;
  int64_t system_ns = 0;
  uint64_t peak_memory = 0;
  MissingPath missing_path{};
};

// The plan socket is a stream: a Plan, its strings, and Entry records up to one of kind `go`.
struct Plan {
  uint64_t memory = 0;
  uint64_t pids = 0;
  uint64_t stack = 0;
  int64_t cpu_ns = 0;  // 0 for no limit.
  int64_t wall_ns = 0;
  int64_t grace_ns = 0;
  int64_t host_cores = 1;  // How many can spend the CPU limit at once.
  bool keep_files = false;
  cpu_set_t cores{};
  // The strings, each ending in NUL: the working folder, the search path, the arguments, the environment.
  uint32_t argument_count = 0;
  uint32_t variable_count = 0;
  uint32_t string_bytes = 0;
};

// Followed by its name, which is one path component, and by `size` bytes of content.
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

}  // namespace entomb::wire
