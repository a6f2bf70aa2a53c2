#include "sandbox/launcher/launcher.hpp"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "filters.hpp"
#include "sandbox/init/init.hpp"
#include "sandbox/launcher/assistant.hpp"
#include "sandbox/launcher/groups.hpp"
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

// Prepares sandboxes and forks their inits, one at a time. Each init builds the rest.
class Builder {
 public:
  explicit Builder(const Host& host) : host_(host) {}

  // While the host's /proc is in sight.
  Try<> start() {
    ENTOMB_TRY(quotas_.measure());
    pids_.open();
    ENTOMB_TRY(roots_.remember_host());
    return assistant_.start();
  }

  Try<> build(const wire::BuildOrder& order, PassedFds& fds) {
    if (fds.incomplete) return Failure{Step::resources, EMFILE};
    Sandbox sandbox{order, fds[0].get(), ::geteuid(), ::getegid(), quotas_, pids_, CgroupNest(host_.hierarchies)};
    ENTOMB_TRY(open_sources(order, fds, roots_, sandbox.sources));
    if (order.open || order.resident) ENTOMB_TRY(roots_.enter_host());
    ENTOMB_TRY(roots_.has_root(order) ? make_groups(host_, sandbox)
                                      : assistant_.side_by_side([&] { return work_beside_root(sandbox); },
                                                                [&] { return roots_.build_root(order); }));
    ENTOMB_TRY(roots_.enter_root(order));
    if (!order.explained) return fork_init(sandbox);

    // Its init must lack the allowlist, whose refusals nothing can witness. Each runner loads a filter in its place.
    return assistant_.side_by_side([] { return Try<>(success()); },
                                   [&]() -> Try<> {
                                     ENTOMB_TRY(roots_.lead_into_root(order));
                                     return fork_init(sandbox);
                                   });
  }

 private:
  // The network is usually left to init, so that many can be made at once. But a root takes as long, so here it is
  // free.
  Try<> work_beside_root(Sandbox& sandbox) {
    if (!is_prepared_) {
      ENTOMB_LET(init_group_, make_init_group(host_));
      ENTOMB_TRY(load_filter(filters::allowlist));
      is_prepared_ = true;
    }
    // Init can listen on a low port only in a namespace that it has made.
    sandbox.has_network = !sandbox.order.proxied && !sandbox.order.explained;
    if (sandbox.has_network) ENTOMB_TRY(make_network());
    return make_groups(host_, sandbox);
  }

  Try<> fork_init(Sandbox& sandbox) const {
    require(is_prepared_);
    const pid_t init =
        fork_with(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS, init_group_.get());
    if (init == 0) become_init(sandbox);
    return check(Step::user_namespace, init);
  }

  const Host& host_;
  Quotas quotas_;
  Pids pids_;
  Roots roots_;
  Assistant assistant_;
  Fd init_group_;
  bool is_prepared_ = false;  // What is needed once is done beside the building of the first root.
};

}  // namespace

Try<> serve_orders(Host& host, Fd keeper) {
  ::prctl(PR_SET_NAME, "entomb-launcher");
  if (char mapped = 0; host.identity.privileged && ::read(keeper.get(), &mapped, 1) != 1) return success();
  ENTOMB_TRY(take_job_ids(host.identity));
  ENTOMB_TRY(set_inheritance());
  Builder builder(host);
  ENTOMB_TRY(builder.start());
  if (!host.receive_cgroups(keeper.get())) return success();

  static wire::BuildOrder order;
  for (;;) {
    PassedFds fds;
    const ssize_t size = receive_message(wire::launcher_socket, &order, sizeof order, fds);
    if (size <= 0) return success();
    if (order.kind == wire::OrderKind::release) {
      wire::ReleaseOrder release;
      std::memcpy(static_cast<void*>(&release), &order, sizeof release);
      remove_groups(host, release);
    } else if (const auto built = builder.build(order, fds); !built) {
      report_failure(fds[0].get(), built.error());
    }
    keeper.reset();
    // The next init is a copy of this process, and must not hold this job's paths.
    std::memset(static_cast<void*>(&order), 0, static_cast<size_t>(size));
  }
}

}  // namespace entomb::launcher
