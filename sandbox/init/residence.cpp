#include "sandbox/init/residence.hpp"

#include <sys/mount.h>
#include <sys/shm.h>

#include <algorithm>

#include "sandbox/system/cgroup_view.hpp"
#include "sandbox/system/folder.hpp"
#include "sandbox/system/network.hpp"

namespace entomb::launcher {
namespace {

// Jobs that follow each other usually have the same limits. But the next runner must have room to get ready.
Cgroup::Limits likely_after(Cgroup::Limits last) {
  return {std::max(last.memory, uint64_t{16} << 20), std::max<uint64_t>(last.pids, 1)};
}

// The kernel frees an IPC namespace some time after its last user has left. Until then its message queues and locked
// segments count in the quotas of the user namespace, which the next job would share.
Try<> check_ipc_is_empty() {
  shm_info segments{};
  ENTOMB_TRY(check(Step::renewal, ::shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&segments))));
  if (segments.shm_tot != 0) return Failure{Step::renewal, EBUSY};
  constexpr const char* place = "/dev/pts";  // Of the old job's mounts, nothing needs this one any more.
  if (::mount("mqueue", place, "mqueue", 0, nullptr) < 0)
    return errno == ENODEV ? success() : Try<>(Failure{Step::renewal, errno});
  ENTOMB_LET(const Fd queues, open_file(Step::renewal, AT_FDCWD, place, O_RDONLY | O_DIRECTORY));
  return for_each_name(Step::renewal, queues.get(), [](const char*) -> Try<> { return Failure{Step::renewal, EBUSY}; });
}

}  // namespace

Try<> Residence::begin() {
  network_.remember();
  ENTOMB_TRY(sandbox_.mounts.store_sources());
  ENTOMB_LET(clean_mounts_, open_file(Step::root, sandbox_.self.get(), "ns/mnt", O_RDONLY));
  return copy_mounts(0);
}

Try<> Residence::renew(Cgroup::Limits of_last_job) {
  require(static_cast<bool>(clean_mounts_));
  if (!network_.has_no_socket()) return Failure{Step::renewal, EBUSY};
  ENTOMB_TRY(check_ipc_is_empty());
  if (!network_.looks_new()) {
    network_.close_files();
    ENTOMB_TRY(make_network());
    ENTOMB_TRY(open_network_to(sandbox_.order.users, sandbox_.settings));
  }
  sandbox_.storage.reset();
  ENTOMB_TRY(sandbox_.is_renewed
                 ? check(Step::root, ::setns(clean_mounts_.get(), CLONE_NEWNS))
                 : carry_hidden_views(sandbox_.cgroups.hierarchies(), sandbox_.order, clean_mounts_.get()));
  ENTOMB_TRY(refresh_proc());
  ENTOMB_TRY(copy_mounts(CLONE_NEWIPC));
  ENTOMB_TRY(sandbox_.cgroups.renew_job_group(sandbox_.main_group));
  ENTOMB_TRY(sandbox_.main_group.set_likely_limits(likely_after(of_last_job)));
  return sandbox_.pids.start_over();
}

Try<> Residence::copy_mounts(int more_namespaces) {
  ENTOMB_TRY(check(Step::user_namespace, ::unshare(CLONE_NEWNS | more_namespaces)));
  ENTOMB_TRY(sandbox_.mounts.enter_writable_root());
  return sandbox_.mounts.fetch_sources();
}

}  // namespace entomb::launcher
