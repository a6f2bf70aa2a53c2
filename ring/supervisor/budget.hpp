#pragma once

#include <cstddef>
#include <cstdint>

#include "core/job/request.hpp"

namespace entomb {

// What running jobs take from the supervisor. A job reserves its worst case before it starts, so no job can use up
// what another was promised.
struct Budget {
  size_t jobs = 0;
  size_t fds = 0;
  uint64_t output_bytes = 0;

  static Budget needed_by(const Request& request, bool has_stdin) {
    // The control socket, init's pidfd, two pipes and the plan socket; the stdin pipe and its source.
    return {1, has_stdin ? size_t{7} : size_t{5}, 2 * request.limits.kept_output().bytes};
  }

  [[nodiscard]] bool covers(const Budget& other) const {
    return jobs >= other.jobs && fds >= other.fds && output_bytes >= other.output_bytes;
  }
  void take(const Budget& other) { *this = {jobs - other.jobs, fds - other.fds, output_bytes - other.output_bytes}; }
  void give(const Budget& other) { *this = {jobs + other.jobs, fds + other.fds, output_bytes + other.output_bytes}; }
};

}  // namespace entomb
