#pragma once

#include "ring/loop/workers.hpp"
#include "ring/supervisor/helpers/fair_cache.hpp"
#include "ring/supervisor/helpers/helpers.hpp"
#include "ring/supervisor/helpers/single_flight.hpp"
#include "ring/supervisor/pool/launcher_link.hpp"
#include "sandbox/git/git_jobs.hpp"

namespace entomb {

struct Checkout {
  std::shared_ptr<const SandboxFiles> files;  // The workspace of the job that fetched it.
  std::string commit;
  std::vector<std::string> warnings;
};

// Checks commits out through helper jobs, and shares each among the jobs that want it. Jobs get only copies and
// read-only overlays of what is cached, so none can change it.
class Checkouts {
 public:
  // Also gets what the helpers asked of the network.
  using Receiver = std::function<void(Result<Checkout>, std::vector<NetworkUse>)>;

  Checkouts(Workers& workers, const LauncherLink& launcher, Helpers& helpers, Size capacity, size_t most_entries)
      : workers_(workers), launcher_(launcher), helpers_(helpers), cache_(capacity, most_entries) {}

  // `request` must have a repo. The receiver is called in a later turn of the loop. A fetch is cancelled once
  // nobody waits for it.
  [[nodiscard]] Ticket obtain(std::shared_ptr<const Request> request, Permit permit, Receiver receiver);
  // Returns whether there were any.
  bool drop_cached() {
    const bool had_any = !cache_.entries().empty();
    cache_.clear();
    return had_any;
  }

 private:
  // One job's way to its checkout. Only the job's ticket keeps it alive, and with it the step that is under way.
  struct Errand {
    std::shared_ptr<const Request> request;
    Permit permit;
    Receiver receiver;
    GitOrigin origin;
    GitAnswer resolved;
    std::vector<NetworkUse> network;
    Ticket step;
  };
  struct Fetched {
    Result<Checkout> checkout;
    std::vector<NetworkUse> network;
  };
  using Fetches = SingleFlight<Fetched>;

  void resolve(Errand& errand);
  void find_or_fetch(Errand& errand);
  Ticket fetch(const Errand& first, const std::string& key, Fetches::Flight& flight);
  static void deliver(Errand& errand, Result<Checkout> checkout);

  Workers& workers_;
  const LauncherLink& launcher_;
  Helpers& helpers_;
  Fetches fetches_;
  FairCache<Checkout> cache_;
  uint64_t cached_under_ = 0;  // The generation of the launcher that fetched them.
};

}  // namespace entomb
