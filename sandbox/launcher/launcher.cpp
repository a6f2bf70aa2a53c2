#include "sandbox/launcher/launcher.hpp"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "filters.hpp"
#include "sandbox/init/init.hpp"
#include "sandbox/launcher/groups.hpp"
#include "sandbox/launcher/side_by_side.hpp"
#include "sandbox/launcher/sources.hpp"
#include "sandbox/system/network.hpp"

namespace entomb::launcher {
namespace {

// The launcher runs under the jobs' host ids, so that each init can map its own. It keeps its capabilities, which
// count only in its own user namespace.
Try<> take_job_ids(const wire::Identity& ids) {
  if (!ids.privileged) return map_own_ids(ids.uid, ids.gid);
  ENTOMB_TRY(check(Step::map_ids, ::prctl(PR_SET_KEEPCAPS, 1)));
  ENTOMB_TRY(check(Step::map_ids, ::setresgid(ids.gid, ids.gid, ids.gid)));
  ENTOMB_TRY(check(Step::map_ids, ::setresuid(ids.uid, ids.uid, ids.uid)));
  return set_capabilities(~uint64_t{0});
}

// What every job inherits, so that the caller's own settings make no difference.
Try<> set_inheritance() {
  ENTOMB_TRY(set_umask(0));
  ENTOMB_TRY(set_signal_mask({SIGCHLD}));
  // The kernel reaps each init.
  ENTOMB_TRY(check(Step::resources, ::signal(SIGCHLD, SIG_IGN) == SIG_ERR ? -1 : 0));
  // A limit of 1 also stops dumps that the host pipes to a program, which a limit of 0 does not.
  rlimit core{1, 1};
  if (::setrlimit(RLIMIT_CORE, &core) < 0) core = {0, 0};
  ENTOMB_TRY(check(Step::limits, ::setrlimit(RLIMIT_CORE, &core)));
  constexpr std::string_view name = "entomb";
  // This is the first use of a capability, which is where AppArmor's limit on user namespaces shows.
  ENTOMB_TRY(check(Step::user_namespace, ::sethostname(name.data(), name.size())));
  return check(Step::user_namespace, ::setdomainname("", 0));
}

Try<> build(const Host& host, const Fd& init_group, const Quotas& quotas, Roots& roots, const wire::BuildOrder& order,
            PassedFds& fds) {
  if (fds.incomplete) return Failure{Step::resources, EMFILE};
  Sandbox sandbox{order, fds[0].get(), ::geteuid(), ::getegid(), quotas, CgroupTree(host.hierarchies)};
  ENTOMB_TRY(open_sources(order, fds, roots, sandbox.sources));
  if (order.open) {
    ENTOMB_TRY(roots.enter_host());
    ENTOMB_TRY(make_groups(host, sandbox));
  }
  Fd network = order.used_network ? std::move(fds[fds.size() - 1]) : Fd();
  const auto make_network_and_group = [&]() -> Try<> {
    if (!network) {
      ENTOMB_LET(network, make_network());
    }
    return order.open ? success() : make_groups(host, sandbox);
  };
  ENTOMB_LET(const bool has_root, roots.enter_root(order));
  ENTOMB_TRY(has_root ? make_network_and_group()
                      : side_by_side([&] { return roots.build_root(order); }, make_network_and_group));
  ENTOMB_TRY(enter_network(network, order.offer_network && !order.used_network));
  if (order.proxied) {
    ENTOMB_LET(sandbox.proxy, listen_for_proxy());
  }
  const pid_t init =
      fork_with(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS, init_group.get());
  if (init == 0) become_init(sandbox);
  return check(Step::user_namespace, init);
}

}  // namespace

Try<> serve_orders(Host& host, Fd keeper) {
  ::prctl(PR_SET_NAME, "entomb-launcher");
  if (char mapped = 0; host.identity.privileged && ::read(keeper.get(), &mapped, 1) != 1) return success();
  ENTOMB_TRY(take_job_ids(host.identity));
  ENTOMB_TRY(set_inheritance());
  Quotas quotas;
  ENTOMB_TRY(quotas.measure());
  Roots roots;
  ENTOMB_TRY(roots.remember_host());
  ENTOMB_TRY(load_filter(filters::allowlist));
  if (!host.receive_cgroups(keeper.get())) return success();
  ENTOMB_LET(const Fd init_group, make_init_group(host));

  static wire::BuildOrder order;
  for (;;) {
    PassedFds fds;
    const ssize_t size = receive_message(wire::launcher_socket, &order, sizeof order, fds);
    if (size <= 0) return success();
    if (order.kind == wire::OrderKind::release) {
      wire::ReleaseOrder release;
      std::memcpy(static_cast<void*>(&release), &order, sizeof release);
      remove_groups(host, release);
    } else if (const auto built = build(host, init_group, quotas, roots, order, fds); !built) {
      report_failure(fds[0].get(), built.error());
    }
    keeper.reset();
    // The next init is a copy of this process, and must not hold this job's paths.
    std::memset(static_cast<void*>(&order), 0, static_cast<size_t>(size));
  }
}

}  // namespace entomb::launcher
