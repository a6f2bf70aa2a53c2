#pragma once

#include "sandbox/system/cgroup.hpp"

namespace entomb::launcher {

// Lets a resident init's memory group serve the next job too, since making and removing one costs about as much as a
// short job. An open sandbox's commands pass theirs on in the same way. An object stands for one group, and opens its
// files once that has served a job.
class KeptGroup {
 public:
  // Once the last job's processes and mounts are gone. `path` is the group's folder in `parent`. On false, the group
  // would tell or cost the next job something, and must be replaced.
  Try<bool> pass_on(const wire::Hierarchies& hierarchies, int parent, const char* path, Cgroup& group);

 private:
  Try<> open(bool unified, int parent, const char* path);
  [[nodiscard]] Try<bool> is_as_good_as_new(const Cgroup& group) const;

  Fd folder_;
  Fd usage_;
  // On v1, memory and swap together have figures of their own, and the kernel's memory has a peak of its own.
  std::array<Fd, 2> failures_;
  std::array<Fd, 2> other_peaks_;
  bool was_kept_ = false;
};

}  // namespace entomb::launcher
