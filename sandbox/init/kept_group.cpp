#include "sandbox/init/kept_group.hpp"

#include <sys/stat.h>

#include "sandbox/system/folder.hpp"

namespace entomb::launcher {
namespace {

// What a group still holds counts for the next job. This much is of the order of the kernel's own rounding, which
// charges in steps of 256 KiB for each core.
constexpr uint64_t most_left_over = uint64_t{1} << 20;

Try<Fd> open_if_present(const Fd& folder, const char* name, int flags) {
  Try<Fd> file = open_file(Step::cgroup, folder.get(), name, flags);
  if (!file && file.error().error == ENOENT) return Fd();
  return file;
}

// Until a cgroup's file is given a time, it bears that of its first lookup, which an earlier job would have chosen.
Try<> date_files(const Fd& folder) {
  ENTOMB_LET(const Fd listing, open_file(Step::cgroup, folder.get(), ".", O_RDONLY | O_DIRECTORY));
  return for_each_name(Step::cgroup, listing.get(), [&](const char* name) {
    return check(Step::cgroup, ::utimensat(folder.get(), name, nullptr, 0));
  });
}

}  // namespace

Try<> KeptGroup::open(bool unified, int parent, const char* path) {
  ENTOMB_LET(folder_, open_file(Step::cgroup, parent, path, O_PATH | O_DIRECTORY));
  const char* const usage = unified ? "memory.current" : "memory.usage_in_bytes";
  ENTOMB_LET(usage_, open_file(Step::cgroup, folder_.get(), usage, O_RDONLY));
  if (unified) return success();
  ENTOMB_LET(failures_[0], open_file(Step::cgroup, folder_.get(), "memory.failcnt", O_RDONLY));
  ENTOMB_LET(failures_[1], open_if_present(folder_, "memory.memsw.failcnt", O_RDONLY));
  ENTOMB_LET(other_peaks_[0], open_if_present(folder_, "memory.memsw.max_usage_in_bytes", O_WRONLY));
  ENTOMB_LET(other_peaks_[1], open_if_present(folder_, "memory.kmem.max_usage_in_bytes", O_WRONLY));
  return success();
}

// The counts of limits that were met cannot all be reset, and the next job's verdict is made from them.
Try<bool> KeptGroup::is_as_good_as_new(const Cgroup& group) const {
  ENTOMB_LET(const uint64_t held, read_number(usage_.get()));
  if (held >= most_left_over) return false;
  for (const Fd& file : failures_) {
    ENTOMB_LET(const uint64_t failures, read_number(file.get()));
    if (failures > 0) return false;
  }
  ENTOMB_LET(const bool has_events, group.has_memory_events());
  return !has_events;
}

Try<bool> KeptGroup::pass_on(const wire::Hierarchies& hierarchies, int parent, const char* path, Cgroup& group) {
  if (!hierarchies.can_keep_memory_group) return false;
  if (!folder_) ENTOMB_TRY(open(hierarchies.unified, parent, path));
  ENTOMB_LET(const bool may_stay, is_as_good_as_new(group));
  if (!may_stay) return false;
  if (!std::exchange(was_kept_, true)) ENTOMB_TRY(date_files(folder_));
  for (const Fd& peak : other_peaks_) {
    if (peak) ENTOMB_TRY(write_text(Step::cgroup, peak.get(), "0"));
  }
  ENTOMB_TRY(group.start_over());
  return true;
}

}  // namespace entomb::launcher
