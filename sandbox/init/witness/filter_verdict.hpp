#pragma once

#include <linux/seccomp.h>

#include <optional>

namespace entomb::launcher {

// Which filters a command without `explain` would have.
struct UsualFilters {
  bool is_pinned = false;
  bool has_users = false;
};

// Runs the filters of a job without `explain` on this call. Returns the errno that they would answer with, which may
// be 0, or nothing if they would let it through.
std::optional<int> refusal_of(const seccomp_data& call, UsualFilters usual);

}  // namespace entomb::launcher
