#include "sandbox/init/init.hpp"

#include <linux/capability.h>
#include <netinet/in.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <csignal>

#include "sandbox/init/interception.hpp"
#include "sandbox/init/residence.hpp"
#include "sandbox/init/watch.hpp"
#include "sandbox/runner/user.hpp"
#include "sandbox/system/network.hpp"

namespace entomb::launcher {
namespace {

// The launcher's other fds lead to the host, or to other sandboxes.
Try<> close_launcher_fds(const Sandbox& sandbox) {
  std::array<int, Cgroup::fd_count + CgroupNest::fd_count + wire::max_mounts + 3> keep{};
  auto* end = std::ranges::copy(sandbox.main_group.fds(), keep.begin()).out;
  end = std::ranges::copy(sandbox.cgroups.fds(), end).out;
  for (uint32_t i = 0; i < sandbox.order.mount_count; ++i) *end++ = sandbox.mounts.sources[i].get();
  *end++ = sandbox.mapped.get();
  *end++ = sandbox.control;
  *end++ = sandbox.pids.fd();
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

// Init keeps the capabilities that it has, but no program that it or a runner executes can get any but those `kept`.
Try<> narrow_bounding_set(uint64_t kept) {
  int capability = 0;
  while ((kept >> capability & 1) != 0 || ::prctl(PR_CAPBSET_DROP, capability) == 0) ++capability;
  if (errno != EINVAL || capability <= CAP_CHECKPOINT_RESTORE) return Failure{Step::privileges, errno};
  return success();
}

// When the whole host runs out of memory, a job should die, not the supervisor. Runners inherit this, and of all that
// have it the kernel takes the largest, which init is not.
Try<> volunteer_for_oom(const Fd& self) {
  ENTOMB_TRY(check(Step::privileges, ::prctl(PR_SET_DUMPABLE, 1)));
  const auto written = write_file(Step::limits, self.get(), "oom_score_adj", "1000");
  ENTOMB_TRY(check(Step::privileges, ::prctl(PR_SET_DUMPABLE, 0)));
  return written;
}

Try<> take_ids_inside(Sandbox& sandbox) {
  const wire::Users& users = sandbox.order.users;
  if (!users.has_range) return map_own_ids(sandbox.uid, sandbox.gid, users.uid, users.gid);
  eventfd_t count = 0;
  return check(Step::map_ids, ::eventfd_read(std::exchange(sandbox.mapped, {}).get(), &count));
}

Try<> open_ways_out(Sandbox& sandbox) {
  const wire::BuildOrder& order = sandbox.order;
  if (order.proxied) {
    ENTOMB_LET(sandbox.sockets[wire::proxy_listener], listen_at(INADDR_LOOPBACK, wire::proxy_port));
  }
  if (order.intercepted) {
    const Try<> intercepted = intercept_connections(order.own_address(), sandbox.sockets);
    if (intercepted) return route_to_interception(order.own_address(), sandbox.sockets);
    sandbox.why_not_intercepted = intercepted.error();
  }
  if (!order.explained) return success();
  // Without a resolv.conf, programs ask 127.0.0.1.
  const uint32_t asked = order.intercepted ? ntohl(std::bit_cast<uint32_t>(wire::name_server)) : INADDR_LOOPBACK;
  ENTOMB_LET(sandbox.resolver, listen_for_lookups(asked));
  return success();
}

Try<> take_hostname(const wire::BuildOrder& order) {
  if (order.hostname == 0) return success();
  const std::string_view name = &order.text[order.hostname];
  return check(Step::user_namespace, ::sethostname(name.data(), name.size()));
}

Try<> settle_in(Sandbox& sandbox) {
  ENTOMB_TRY(close_launcher_fds(sandbox));
  ::prctl(PR_SET_NAME, "entomb-init");
  ENTOMB_TRY(check(Step::resources, ::signal(SIGCHLD, SIG_DFL) == SIG_ERR ? -1 : 0));
  const wire::Users& users = sandbox.order.users;
  // This comes before the ids are mapped, or the files under /proc/net could go to the job.
  if (sandbox.network == Sandbox::Network::none) ENTOMB_TRY(make_network());
  if (sandbox.network == Sandbox::Network::bare) ENTOMB_TRY(set_up_network());
  ENTOMB_TRY(take_ids_inside(sandbox));
  ENTOMB_TRY(narrow_bounding_set(users.is_machine() ? machine_capabilities : 0));
  ENTOMB_LET(sandbox.settings, users.is_job() ? Fd() : open_file(Step::proc, AT_FDCWD, "/proc/sys", O_PATH));
  ENTOMB_TRY(open_network_to(users, sandbox.settings));
  ENTOMB_TRY(open_ways_out(sandbox));
  ENTOMB_TRY(take_hostname(sandbox.order));
  ENTOMB_LET(sandbox.self, open_file(Step::proc, AT_FDCWD, "/proc/self", O_PATH));
  ENTOMB_TRY(volunteer_for_oom(sandbox.self));
  ENTOMB_TRY(mount_own_proc());
  ENTOMB_TRY(sandbox.quotas.limit_namespace());
  if (users.is_machine()) ENTOMB_TRY(protect_kernel_settings());
  struct stat root{};
  ENTOMB_TRY(check(Step::root, ::stat("/", &root)));
  sandbox.own_device = root.st_dev;
  return sandbox.mounts.prepare_root();
}

// Returns whether the main command's end has been reported.
Try<bool> run_sandbox(Sandbox& sandbox, Handover* handovers, const Fd& deaths) {
  // The runner confines itself while init mounts.
  Command main(sandbox, wire::main_command, std::move(sandbox.main_group), handovers[0] = {});
  ENTOMB_TRY(main.fork_runner());
  ENTOMB_LET(sandbox.storage, sandbox.mounts.mount_all());
  Shutdown shutdown(sandbox, main);
  ENTOMB_TRY(shutdown.find_caches());
  ENTOMB_TRY(main.let_runner_go_on());

  // A command may run from here on, so a failure is not reported: a report would say that every process is dead.
  // Init's exit kills them all, and the sandbox is then lost.
  const bool has_ended = static_cast<bool>(Watch(sandbox, main, shutdown, handovers + 1, deaths.get()).run());
  sandbox.main_group = std::move(main).give_back_group();
  return has_ended;
}

// Any other instruction was for the last job, and crossed the report of its end.
bool is_told_to_renew(int control) {
  for (wire::Instruction instruction;;) {
    PassedFds fds;
    if (receive_message(control, &instruction, sizeof instruction, fds) != sizeof instruction) return false;
    if (instruction.kind == wire::Instruction::Kind::renew) return true;
  }
}

// A pending signal counts in a figure that each process of the user namespace can read.
void forget_deaths(const Fd& deaths) {
  std::array<signalfd_siginfo, 2> pending;  // One for the process, and one for its thread.
  (void)!::read(deaths.get(), pending.data(), sizeof pending);
}

Try<> run_init(Sandbox& sandbox) {
  ENTOMB_TRY(settle_in(sandbox));
  ENTOMB_LET(Handover* const handovers, share_handovers(sandbox.order.open));
  ENTOMB_LET(const Fd deaths, watch_for_deaths());
  Residence residence(sandbox);
  ENTOMB_TRY(sandbox.order.resident ? residence.begin() : sandbox.mounts.enter_writable_root());
  for (;;) {
    ENTOMB_LET(const bool has_ended, run_sandbox(sandbox, handovers, deaths));
    if (!has_ended || !sandbox.order.resident || !is_told_to_renew(sandbox.control)) return success();
    forget_deaths(deaths);
    ENTOMB_TRY(residence.renew(cgroup_limits_of(handovers[0].spec)));
    sandbox.is_renewed = true;
  }
}

}  // namespace

void become_init(Sandbox& sandbox) {
  if (const auto ran = run_init(sandbox); !ran) report_failure(sandbox.control, ran.error());
  ::_exit(0);
}

}  // namespace entomb::launcher
