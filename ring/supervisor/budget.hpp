#pragma once

#include <cstddef>
#include <cstdint>

#include "core/job/plan.hpp"

namespace entomb {

// What running jobs take from the supervisor. A job reserves its worst case before it starts, so no job can use up
// what another was promised.
struct Budget {
  size_t jobs = 0;
  size_t fds = 0;
  uint64_t output_bytes = 0;

  // The runner's socket, which is closed by the time that its command has started.
  static constexpr size_t fds_until_start = 1;

  // That of its command, and of a sandbox's steps.
  static Budget needed_by(const Request& request, const Plan& plan);
  // Of those, the fds that an open sandbox keeps once it is open. Its helpers then reserve their own.
  static size_t fds_while_open(const Request& request, const Plan& plan);

  [[nodiscard]] bool covers(const Budget& other) const {
    return jobs >= other.jobs && fds >= other.fds && output_bytes >= other.output_bytes;
  }
  void take(const Budget& other) {
    require(covers(other), "more was taken from a budget than it had");
    *this = {jobs - other.jobs, fds - other.fds, output_bytes - other.output_bytes};
  }
  void give(const Budget& other) { *this = {jobs + other.jobs, fds + other.fds, output_bytes + other.output_bytes}; }
  bool operator==(const Budget&) const = default;
};

}  // namespace entomb
