#include "sandbox/system/quotas.hpp"

#include <algorithm>

namespace entomb::launcher {
namespace {

// The usual soft limit, which keeps select() safe. The job may raise it.
constexpr rlim_t usual_open_files = 1024;

// A share stops growing at about a stock host's whole quota, so that raising the quota makes room for more jobs.
constexpr uint64_t most_queue_bytes = 819'200;
constexpr uint64_t most_pending_signals = 16'384;
constexpr uint64_t most_inotify_instances = 128;
constexpr uint64_t most_inotify_watches = 524'288;

uint64_t quarter_of(uint64_t whole, uint64_t most) { return std::min((whole + 3) / 4, most); }

Try<rlimit> own_limit(int resource) {
  rlimit limit{};
  ENTOMB_TRY(check(Step::limits, ::getrlimit(resource, &limit)));
  return limit;
}

// For a quota that the kernel counts for each user namespace too, so that a job's limit is compared with its own use.
Try<rlimit> quarter_of_limit(int resource, uint64_t most) {
  ENTOMB_LET(const rlimit whole, own_limit(resource));
  const rlim_t share = whole.rlim_cur == RLIM_INFINITY ? most : quarter_of(whole.rlim_cur, most);
  return rlimit{share, share};
}

// For a quota where the kernel compares the whole uid's use with the caller's own limit. If no job's limit is above
// half of Entomb's, all jobs together leave Entomb the other half.
rlimit lower_half(rlimit whole) {
  const rlim_t half = whole.rlim_max == RLIM_INFINITY ? RLIM_INFINITY : whole.rlim_max / 2;
  return {std::min(whole.rlim_cur, half), half};
}

Try<uint64_t> quarter_of_setting(const char* path, uint64_t most) {
  const auto file = open_file(Step::limits, AT_FDCWD, path, O_RDONLY);
  if (!file) return file.error().error == ENOENT ? Try<uint64_t>(uint64_t{0}) : file.error();
  ENTOMB_LET(const uint64_t whole, read_number(file.value().get()));
  return quarter_of(whole, most);
}

}  // namespace

Try<> Quotas::measure() {
  // The limit on open files also bounds the fds that are in flight on UNIX sockets.
  ENTOMB_LET(const rlimit files, own_limit(RLIMIT_NOFILE));
  open_files_ = lower_half({usual_open_files, files.rlim_max});

  // An io_uring counts against it, and so do the pages that a job pins with MSG_ZEROCOPY.
  ENTOMB_LET(const rlimit locked, own_limit(RLIMIT_MEMLOCK));
  locked_memory_ = lower_half(locked);

  ENTOMB_LET(queue_bytes_, quarter_of_limit(RLIMIT_MSGQUEUE, most_queue_bytes));
  ENTOMB_LET(pending_signals_, quarter_of_limit(RLIMIT_SIGPENDING, most_pending_signals));
  ENTOMB_LET(inotify_instances_, quarter_of_setting("/proc/sys/fs/inotify/max_user_instances", most_inotify_instances));
  ENTOMB_LET(inotify_watches_, quarter_of_setting("/proc/sys/fs/inotify/max_user_watches", most_inotify_watches));
  return success();
}

// These files belong to the writer's user namespace. Writing takes a capability there, which the job will not have.
Try<> Quotas::limit_namespace() const {
  if (inotify_instances_ == 0) return success();
  ENTOMB_LET(const Fd settings, open_file(Step::limits, AT_FDCWD, "/proc/sys/user", O_PATH));
  ENTOMB_TRY(write_file(Step::limits, settings.get(), "max_inotify_instances", Text(inotify_instances_).view()));
  return write_file(Step::limits, settings.get(), "max_inotify_watches", Text(inotify_watches_).view());
}

Try<> Quotas::limit_process() const {
  ENTOMB_TRY(check(Step::limits, ::setrlimit(RLIMIT_NOFILE, &open_files_)));
  ENTOMB_TRY(check(Step::limits, ::setrlimit(RLIMIT_MEMLOCK, &locked_memory_)));
  ENTOMB_TRY(check(Step::limits, ::setrlimit(RLIMIT_MSGQUEUE, &queue_bytes_)));
  return check(Step::limits, ::setrlimit(RLIMIT_SIGPENDING, &pending_signals_));
}

}  // namespace entomb::launcher
