#pragma once

#include "ring/loop/workers.hpp"
#include "ring/supervisor/pool/launcher_link.hpp"

namespace entomb {

// Keeps files from filling the memory of all jobs.
//
// At that limit the kernel kills the largest process, but the files of a workspace belong to none. So it would kill
// one small process after another and free nothing, and before each kill every job would stall while the kernel
// searched all cgroups for a page to drop. The guard acts a little below the limit, and ends the sandbox whose files
// are the largest. It leaves the choice to the kernel where one sandbox's processes hold more than that, or files
// leave a quarter of the memory to processes: then there may be no kill at all, or one that costs only a command.
class MemoryGuard {
 public:
  // A sandbox that runs, and that nothing has told to stop; or one that has ended, but whose files wait for a helper.
  struct Holder {
    std::string id;
    bool is_job = false;
    uint64_t checkout = 0;  // Its share of the checkout that it keeps alive, which is in no sandbox's cgroup.
    std::optional<Size> waiting_files;  // Of one that has ended. Its cgroups may be gone by then.
  };
  using Holders = std::map<uint64_t, Holder>;  // By the number of its cgroups.

  struct Victim {
    std::string id;
    Size files;
  };

  struct Owner {
    std::function<bool()> is_busy;  // Whether any process runs that could take more memory.
    std::function<Holders()> holders;
    std::function<bool()> drop_caches;                                  // Returns whether they held anything.
    std::function<void(const std::string& id, const Error& why)> lose;  // The sandbox may have ended by then.
  };

  // It does nothing unless there is a limit.
  MemoryGuard(Loop& loop, Workers& workers, const LauncherLink& launcher, Owner owner)
      : loop_(loop), workers_(workers), launcher_(launcher), owner_(std::move(owner)) {}

  // Something is about to run. The guard then watches for as long as its owner is busy.
  void wake();
  // What was free below the mark at the last check. Unlimited if there is no limit.
  [[nodiscard]] Size room() const;

  // The sandboxes that must go for `whole` to come down to `mark`, the largest first.
  static std::vector<Victim> choose_victims(uint64_t mark, MemoryUse whole, const std::map<uint64_t, MemoryUse>& groups,
                                            const Holders& holders);

 private:
  [[nodiscard]] uint64_t mark() const;
  void check_after(Duration pause);
  void go_on_while_busy(Duration pause);
  void note_processes(uint64_t bytes);
  void check();
  void look_for_victims(Holders holders);

  Loop& loop_;
  Workers& workers_;
  const LauncherLink& launcher_;
  Owner owner_;
  uint64_t held_ = 0;              // At the last check.
  uint64_t recent_processes_ = 0;  // The most that processes have held in about the last second.
  Clock::time_point recent_processes_at_;
  bool is_watching_ = false;
  bool may_have_grown_ = false;  // Something has run since the last check began.
  bool has_just_dropped_caches_ = false;
  Pending timer_;
  Ticket search_;
};

}  // namespace entomb
