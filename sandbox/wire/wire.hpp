#pragma once

#include <sys/types.h>

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <ctime>

#include "sandbox/wire/network.hpp"

// What the supervisor, the launcher, init and the runner say to each other. All are one build, so the messages are
// plain structs.
namespace entomb::wire {

// The job's ids inside its user namespace.
constexpr uid_t job_id = 1000;

// Who the processes of a sandbox are.
struct Users {
  enum class Kind : uint8_t {
    job,      // The one id `job_id`, with no privilege and no way to gain one.
    closed,   // Another user, but as closed as that.
    machine,  // Root has Docker's capabilities, and an image's root is writable.
  };
  Kind kind = Kind::job;
  // With a range, root is the host id of all jobs, and the other ids are the range's. Without, `uid` is the only id.
  bool has_range = false;
  bool pretends = false;  // Only without a range: changes of user and owner succeed, and do nothing.
  uid_t uid = job_id;     // These two are of the sandbox's own user.
  gid_t gid = job_id;

  [[nodiscard]] constexpr bool is_job() const { return kind == Kind::job; }
  [[nodiscard]] constexpr bool is_machine() const { return kind == Kind::machine; }
  // Whether setuid programs and file capabilities work.
  [[nodiscard]] constexpr bool may_gain() const { return is_machine() && has_range; }
  auto operator<=>(const Users&) const = default;
};

// Of a sandbox that has a range.
constexpr uint32_t id_count = 65536;

// All jobs share one quota of pipe pages, so pipes start small and the supervisor grows the busy ones.
constexpr size_t first_pipe_size = 16384;

struct WorkspaceCaps {
  uint64_t bytes = 0;
  uint64_t files = 0;
  bool operator==(const WorkspaceCaps&) const = default;
};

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
  workspace_caps,
  cgroup,
  limits,
  stack,
  cores,
  privileges,
  seccomp,
  user,  // ENOENT if there is no such user, and ERANGE if becoming it would take a range of ids.
  inputs,
  cwd,
  renewal,   // The last job has left something that init cannot remove.
  commands,  // Init watches as many as it can.
  warm,
  terminal,
  partner,  // It ended before it was ready.
  put,
  get,
  exec,
};

// Init watches a job with these calls, so a host that refuses one refuses the job.
constexpr const char* watch_calls[] = {"close", "close_range", "pread64", "fstatfs",
                                       "ppoll", "kill",        "wait4",   "getrusage"};

struct Failure {
  Step step = Step::none;
  int error = 0;
  uint32_t index = 0;  // Of the mount, the input or the piece.
};

}  // namespace entomb::wire
