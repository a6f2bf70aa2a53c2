#pragma once

#include "core/store/quarantine.hpp"
#include "ring/proxy/gateway.hpp"
#include "ring/supervisor/disk_guard.hpp"
#include "ring/supervisor/helpers/checkouts.hpp"
#include "ring/supervisor/helpers/templates.hpp"
#include "ring/supervisor/helpers/trees.hpp"
#include "ring/supervisor/pool/pool.hpp"
#include "sandbox/supervisor/specs/volumes.hpp"

namespace entomb {

// The commands that have ended and left background processes, by id, each with a way to kill those.
using BackgroundIndex = std::unordered_map<std::string, std::function<void()>>;

// What jobs share. It outlives them.
struct JobServices {
  Loop& loop;
  Workers& workers;
  LauncherLink& launcher;
  Pool& pool;
  Helpers& helpers;
  Checkouts& checkouts;
  Templates& templates;
  Trees& trees;
  DiskGuard& disks;
  Volumes& volumes;
  Quarantine& store;
  // For each of getting a job started, and collecting its files.
  Duration phase_limit;
  // As FdLender, for a principal.
  std::function<std::optional<Ticket>(const std::string& principal, size_t count)> lend_fds;
  Networks networks;
  BackgroundIndex background;
};

}  // namespace entomb
