#include "sandbox/launcher/launcher.hpp"

#include <linux/capability.h>
#include <sys/eventfd.h>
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
  if (!ids.privileged)
    return ids.has_range() ? check(Step::privileges, ::prctl(PR_SET_DUMPABLE, 0)) : map_own_ids(ids.uid, ids.gid);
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

// Only a process above a user namespace can give it more ids than one.
Try<> map_range(pid_t init, const wire::Identity& ids) {
  const auto write_map = [&](const char* name, uint32_t of_root, uint32_t first) {
    return write_file(Step::map_ids, AT_FDCWD, Text("/proc/", static_cast<uint64_t>(init), name).c_str(),
                      Text("0 ", of_root, " 1\n1 ", first, " ", wire::id_count - 1).view());
  };
  ENTOMB_TRY(write_map("/uid_map", ids.uid, ids.first_uid));
  return write_map("/gid_map", ids.gid, ids.first_gid);
}

Try<> do_nothing() { return success(); }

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
    ENTOMB_TRY(open_sources(order, fds, roots_, sandbox.mounts.sources));
    if (order.open || order.resident) ENTOMB_TRY(roots_.enter_host());
    ENTOMB_TRY(roots_.has_root(order) ? make_groups(host_, sandbox)
                                      : assistant_.side_by_side([&] { return work_beside_root(sandbox); },
                                                                [&] { return roots_.build_root(order); }));
    ENTOMB_TRY(roots_.enter_root(order));
    if (has_usual_filter(order)) return fork_init(sandbox);

    // An init that explains must lack an allowlist, whose refusals nothing can witness. Each runner loads a filter in
    // its place.
    if (!order.explained) ENTOMB_TRY(start_usher());
    return (order.explained ? assistant_ : usher_).side_by_side(do_nothing, [&]() -> Try<> {
      ENTOMB_TRY(roots_.lead_into_root(order));
      return order.users.has_range ? fork_init_with_range(sandbox) : fork_init(sandbox);
    });
  }

 private:
  static bool has_usual_filter(const wire::BuildOrder& order) { return order.users.is_job() && !order.explained; }

  // A third thread forks the inits of users other than `job`, so that those inherit their wider allowlist for free too.
  // The assistant starts it, since that has no filter.
  Try<> start_usher() {
    if (has_usher_) return success();
    ENTOMB_TRY(assistant_.side_by_side(do_nothing, [&] { return usher_.start(); }));
    // Without its filter it must never fork.
    require(
        static_cast<bool>(usher_.side_by_side(do_nothing, [] { return load_filter(filters::allowlist_for_users); })));
    has_usher_ = true;
    return success();
  }

  // The network is usually left to init, so that many can be made at once. But a root takes as long, so here it is
  // free.
  Try<> work_beside_root(Sandbox& sandbox) {
    if (!is_prepared_) {
      ENTOMB_LET(init_group_, make_init_group(host_));
      ENTOMB_TRY(forbid_new_privileges());
      ENTOMB_TRY(load_filter(filters::allowlist));
      is_prepared_ = true;
    }
    // Init can listen on a low port only in a namespace that it has made.
    if (!sandbox.order.proxied && has_usual_filter(sandbox.order)) {
      ENTOMB_TRY(make_network());
      sandbox.network = Sandbox::Network::ready;
    }
    return make_groups(host_, sandbox);
  }

  pid_t clone_init(Sandbox& sandbox) const {
    require(is_prepared_);
    const uint64_t network = sandbox.network == Sandbox::Network::bare ? CLONE_NEWNET : 0;
    const pid_t init = fork_with(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | network,
                                 init_group_.get());
    if (init == 0) become_init(sandbox);
    return init;
  }

  Try<> fork_init(Sandbox& sandbox) const { return check(Step::user_namespace, clone_init(sandbox)); }

  Try<> fork_init_with_range(Sandbox& sandbox) const {
    // The files under /proc/net go to uid 0 if that is mapped by then, and a network whose files a job owns cannot
    // stay.
    if (sandbox.order.resident) sandbox.network = Sandbox::Network::bare;
    ENTOMB_LET(sandbox.mapped, own(Step::resources, ::eventfd(0, EFD_CLOEXEC)));
    // The maps of a process that is not dumpable belong to the host's root.
    if (!host_.identity.privileged) ENTOMB_TRY(check(Step::map_ids, ::prctl(PR_SET_DUMPABLE, 1)));
    const pid_t init = clone_init(sandbox);
    Try<> outcome = check(Step::user_namespace, init);
    require(::prctl(PR_SET_DUMPABLE, 0) == 0);
    if (outcome) outcome = map_range(init, host_.identity);
    if (outcome) outcome = check(Step::resources, ::eventfd_write(sandbox.mapped.get(), 1));
    if (!outcome && init > 0) ::kill(init, SIGKILL);
    return outcome;
  }

  const Host& host_;
  Quotas quotas_;
  Pids pids_;
  Roots roots_;
  Assistant assistant_;
  Assistant usher_;
  bool has_usher_ = false;
  Fd init_group_;
  bool is_prepared_ = false;  // What is needed once is done beside the building of the first root.
};

}  // namespace

Try<> serve_orders(Host& host, Fd keeper) {
  ::prctl(PR_SET_NAME, "entomb-launcher");
  if (char mapped = 0; host.is_mapped_by_keeper() && ::read(keeper.get(), &mapped, 1) != 1) return success();
  ENTOMB_TRY(take_job_ids(host.identity));
  ENTOMB_TRY(set_inheritance());
  Builder builder(host);
  ENTOMB_TRY(builder.start());
  if (!host.receive_cgroups(keeper.get())) return success();

  static wire::BuildOrder order;
  for (GroupRemover remover(host);;) {
    remover.retry_until_readable(wire::launcher_socket);
    PassedFds fds;
    const ssize_t size = receive_message(wire::launcher_socket, &order, sizeof order, fds);
    if (size <= 0) return success();
    if (order.kind == wire::OrderKind::release) {
      wire::ReleaseOrder release;
      std::memcpy(static_cast<void*>(&release), &order, sizeof release);
      remover.remove(release.group);
    } else if (const auto built = builder.build(order, fds); !built) {
      report_failure(fds[0].get(), built.error());
    }
    keeper.reset();
    // The next init is a copy of this process, and must not hold this job's paths.
    std::memset(static_cast<void*>(&order), 0, static_cast<size_t>(size));
  }
}

}  // namespace entomb::launcher
