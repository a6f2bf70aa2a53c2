#pragma once

#include "core/job/permit.hpp"
#include "ring/loop/workers.hpp"
#include "ring/supervisor/helpers/fair_cache.hpp"
#include "ring/supervisor/helpers/helpers.hpp"
#include "ring/supervisor/helpers/single_flight.hpp"
#include "sandbox/warm/template_job.hpp"

namespace entomb {

// Makes the templates that Python jobs start warm from, and keeps them while they are in use.
class Templates {
 public:
  using Receiver = std::function<void(Result<WarmStart>)>;
  struct Bounds {
    Size capacity;
    size_t most_entries = 0;  // With 0, every job starts cold.
    Duration idle = std::chrono::minutes(2);
    Duration oldest = std::chrono::minutes(10);         // A template's jobs share its hash seed and its addresses.
    Duration retry = std::chrono::seconds(5);           // Until then, a failure is the answer to the same request.
    Duration lasting_retry = std::chrono::minutes(10);  // Likewise, for one that another try would only repeat.
  };

  Templates(Loop& loop, Workers& workers, Helpers& helpers, Bounds bounds)
      : loop_(loop),
        workers_(workers),
        helpers_(helpers),
        bounds_(bounds),
        cache_(bounds.capacity, bounds.most_entries) {}

  // `attachments` are those of the command's sandbox. The receiver may be called before this returns. The making of a
  // template is cancelled once nobody waits for it.
  Ticket obtain(const CommandSpec& command, const std::vector<SandboxSpec::Attachment>& attachments,
                const Permit& permit, Receiver receiver);
  // For a dump whose files have changed.
  void forget(const std::shared_ptr<const Fd>& dump);
  // Returns whether there were any.
  bool drop_cached() {
    const bool had_any = !cache_.entries().empty();
    cache_.clear();
    return had_any;
  }

 private:
  struct Kept {
    Result<WarmStart> outcome;
    Pending expiry;         // Each use puts it off.
    Pending retirement;     // No use does.
    uint64_t last_use = 0;  // As a count of all requests.
    uint64_t uses = 0;
  };
  // What is remembered of a key that has no template, to tell whether making one would pay.
  struct Demand {
    uint64_t requests = 0;  // Those in a row that started cold, from number `since` on.
    uint64_t since = 0;
    unsigned wasted = 0;  // Its templates in a row that went before they had paid for their making.
    Size size;            // Of its last template.
  };
  using Makings = SingleFlight<Result<WarmStart>>;
  // One template in the making. Only its flight keeps it alive, and with it the step that is under way.
  struct Making {
    std::string key;
    std::string principal;
    Makings::Flight& flight;
    Ticket step;
  };

  Demand& demand_for(const std::string& key, const std::string& principal);
  [[nodiscard]] Size likely_size(const Demand& demand, const std::string& principal) const;
  std::string why_not_worth_making(const std::string& key, const std::string& principal);
  void take_helpers_end(Making& making, const JobResult& helper, std::shared_ptr<const SandboxFiles> files);
  void finish(const Making& making, const Result<WarmStart>& outcome, Duration life, Size size = {});
  Pending expire(const std::string& key, Duration delay);
  void drop(const std::string& key);

  Loop& loop_;
  Workers& workers_;
  Helpers& helpers_;
  Bounds bounds_;
  Makings makings_;
  FairCache<Kept> cache_;
  FairCache<Demand> demands_{unlimited_size, 256};
  uint64_t requests_ = 0;
};

}  // namespace entomb
