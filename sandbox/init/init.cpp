#include "sandbox/init/init.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "sandbox/init/warden.hpp"
#include "sandbox/launcher/network.hpp"
#include "sandbox/runner/runner.hpp"

namespace entomb::launcher {
namespace {

// The launcher's other fds lead to the host, or to other jobs.
Try<> close_launcher_fds(const Parts& parts) {
  std::array<int, JobGroup::fd_count + wire::max_mounts + 2> keep{};
  const auto group = parts.group.fds();
  auto* end = std::copy(group.begin(), group.end(), keep.begin());
  for (uint32_t i = 0; i < parts.order.mount_count; ++i) *end++ = parts.sources[i].get();
  *end++ = parts.control;
  *end++ = parts.proxy.get();
  return close_all_but({keep.begin(), end});
}

Try<> run_init(Parts& parts) {
  ENTOMB_TRY(close_launcher_fds(parts));
  ::prctl(PR_SET_NAME, "entomb-init");
  ENTOMB_TRY(check(Step::resources, ::signal(SIGCHLD, SIG_DFL) == SIG_ERR ? -1 : 0));
  ENTOMB_TRY(map_own_ids(parts.uid, parts.gid));

  void* const shared = ::mmap(nullptr, sizeof(Handover), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ENTOMB_TRY(check(Step::resources, shared == MAP_FAILED ? -1 : 0));
  auto& handover = *static_cast<Handover*>(shared);
  // Init says on it that the mounts are in place. The runner's end closes when it executes the command, or dies.
  std::array<int, 2> ends{};
  ENTOMB_TRY(check(Step::resources, ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data())));
  Fd before_exec(ends[0]);

  ENTOMB_LET(const pid_t runner, parts.group.fork_runner());
  if (runner == 0) {
    for (Fd& source : parts.sources) source.reset();
    handover.failure = become_command(parts, handover, ends[1]).error();
    ::_exit(1);
  }
  ::close(ends[1]);
  parts.group.close_entrances();
  parts.group.close_controls();
  parts.proxy.reset();
  ENTOMB_LET(const Fd workspace, mount_job(parts.order, parts.sources));
  ENTOMB_TRY(parts.quotas.limit_namespace());
  ENTOMB_LET(const Fd deaths, watch_for_deaths());
  ENTOMB_TRY(check(Step::resources, ::send(before_exec.get(), "m", 1, MSG_NOSIGNAL)));

  // The job may run from here on, so a failure is not reported: a report would say that every process is dead.
  // Init's exit kills the job, which is then lost.
  const auto by_itself = Warden(parts, handover, runner, workspace.get()).watch(std::move(before_exec), deaths);
  // Jobs are often stopped by the thousand, and then the check would only delay their results.
  if (by_itself && by_itself.value() && parts.order.recycle) offer_network(parts.control);
  return success();
}

}  // namespace

void become_init(Parts& parts) {
  if (const auto ran = run_init(parts); !ran) report_failure(parts.control, ran.error());
  ::_exit(0);
}

}  // namespace entomb::launcher
