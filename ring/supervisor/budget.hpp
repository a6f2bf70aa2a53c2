#pragma once

#include <cstddef>
#include <cstdint>

#include "core/job/image_ref.hpp"
#include "core/job/request_fields.hpp"
#include "ring/proxy/proxy.hpp"
#include "sandbox/git/git_jobs.hpp"
#include "sandbox/image/job_trees.hpp"

namespace entomb {

// What running jobs take from the supervisor. A job reserves its worst case before it starts, so no job can use up
// what another was promised.
struct Budget {
  size_t jobs = 0;
  size_t fds = 0;
  uint64_t output_bytes = 0;

  // The runner's socket, which is closed by the time that its command has started.
  static constexpr size_t fds_until_start = 1;

  static Budget needed_by(const Request& request, RequestKind kind, bool pipes_stdin) {
    constexpr size_t for_init = 1;                      // The control socket.
    constexpr size_t for_runner = fds_until_start + 2;  // And two pipes.
    constexpr size_t for_stdin = 2;                     // The pipe and its source.
    // An open sandbox's own runner is the spare one, and prints nothing.
    const uint64_t output_bytes = kind == RequestKind::sandbox ? 0 : 2 * request.limits.kept_output().bytes;
    size_t fds = for_runner + (pipes_stdin || kind != RequestKind::job ? for_stdin : 0);
    if (request.terminal) fds += 3;  // To read, to write and to resize.
    if (kind == RequestKind::command) return {0, fds, output_bytes};
    fds += for_init;
    // What is left of the job or of its checkout, with a scratch folder; and a helper with its sources.
    if (!request.collect.empty() || !request.scratch.empty() || request.repo) fds += 5;
    if (request.repo) fds += 20;
    // The file in quarantine, with its folder and that one's parent.
    if (!request.stdout_artifact.empty()) fds += 3;
    // The helper that makes a template, and what is left of it.
    if (!request.warm.python.empty()) fds += 8 + 2 * request.overlays.size();
    // The locks on its trees, and the store's own files.
    if (uses_trees(request)) fds += 6 + request.caches.size();
    const bool may_pull = ImageRef::parse(request.image).kind != ImageRef::Kind::stored;
    if (may_pull || may_publish(request, kind)) fds += 20;
    if (may_pull) fds += Proxy::fds_for(fetch_connections);
    if (request.repo && is_remote(request.repo->url)) fds += Proxy::fds_for(fetch_connections);
    if (!request.network.allow.empty()) fds += Proxy::fds_for(request.limits.connections);
    Budget needs{1, fds + 2 * request.overlays.size(), output_bytes};
    if (request.partner) {
      constexpr size_t for_joining = 10;  // Both ends of the gate, and of up to four pipes.
      const Budget partner = needed_by(*request.partner, RequestKind::job, false);
      needs.give({0, partner.fds + for_joining, partner.output_bytes});
    }
    return needs;
  }

  [[nodiscard]] bool covers(const Budget& other) const {
    return jobs >= other.jobs && fds >= other.fds && output_bytes >= other.output_bytes;
  }
  void take(const Budget& other) { *this = {jobs - other.jobs, fds - other.fds, output_bytes - other.output_bytes}; }
  void give(const Budget& other) { *this = {jobs + other.jobs, fds + other.fds, output_bytes + other.output_bytes}; }
};

}  // namespace entomb
