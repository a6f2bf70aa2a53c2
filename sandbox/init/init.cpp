#include "sandbox/init/init.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

#include "sandbox/init/watch.hpp"
#include "sandbox/system/network.hpp"

namespace entomb::launcher {
namespace {

// The launcher's other fds lead to the host, or to other sandboxes.
Try<> close_launcher_fds(const Sandbox& sandbox) {
  std::array<int, Cgroup::fd_count + CgroupTree::fd_count + wire::max_mounts + 3> keep{};
  auto* end = std::ranges::copy(sandbox.main_group.fds(), keep.begin()).out;
  end = std::ranges::copy(sandbox.cgroups.fds(), end).out;
  for (uint32_t i = 0; i < sandbox.order.mount_count; ++i) *end++ = sandbox.sources[i].get();
  *end++ = sandbox.control;
  *end++ = sandbox.proxy.get();
  *end++ = sandbox.resolver.get();
  return close_all_but({keep.begin(), end});
}

// SIGCHLD is blocked. Any other signal from inside the namespace has no handler, so the kernel drops it.
Try<Fd> watch_for_deaths() {
  sigset_t children;
  ::sigemptyset(&children);
  ::sigaddset(&children, SIGCHLD);
  return own(Step::resources, ::signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK));
}

// The first is the main command's.
Try<Handover*> share_handovers(bool open) {
  const size_t size = sizeof(Handover) * (open ? 1 + wire::max_commands : 1);
  void* const shared = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ENTOMB_TRY(check(Step::resources, shared == MAP_FAILED ? -1 : 0));
  return static_cast<Handover*>(shared);
}

Try<> run_init(Sandbox& sandbox) {
  ENTOMB_TRY(close_launcher_fds(sandbox));
  ::prctl(PR_SET_NAME, "entomb-init");
  ENTOMB_TRY(check(Step::resources, ::signal(SIGCHLD, SIG_DFL) == SIG_ERR ? -1 : 0));
  ENTOMB_TRY(map_own_ids(sandbox.uid, sandbox.gid));

  // The runner confines itself while init mounts.
  ENTOMB_LET(Handover* const handovers, share_handovers(sandbox.order.open));
  Command main(sandbox, wire::main_command, std::move(sandbox.main_group), handovers[0]);
  ENTOMB_TRY(main.fork_runner());
  ENTOMB_LET(sandbox.workspace, mount_sandbox(sandbox.order, sandbox.sources));
  ENTOMB_TRY(sandbox.quotas.limit_namespace());
  ENTOMB_LET(Fd deaths, watch_for_deaths());
  ENTOMB_TRY(main.let_runner_go_on());

  // A command may run from here on, so a failure is not reported: a report would say that every process is dead.
  // Init's exit kills them all, and the sandbox is then lost.
  const bool ended = static_cast<bool>(Watch(sandbox, main, handovers + 1, std::move(deaths)).run());
  // Jobs are often stopped by the thousand, and then the check would only delay their results.
  if (ended && !main.was_prompted() && sandbox.order.offer_network) offer_network(sandbox.control);
  return success();
}

}  // namespace

void become_init(Sandbox& sandbox) {
  if (const auto ran = run_init(sandbox); !ran) report_failure(sandbox.control, ran.error());
  ::_exit(0);
}

}  // namespace entomb::launcher
