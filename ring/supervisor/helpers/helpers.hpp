#pragma once

#include <functional>
#include <memory>

#include "core/job/job_result.hpp"
#include "ring/loop/ticket.hpp"
#include "ring/supervisor/submission.hpp"
#include "sandbox/supervisor/specs/helper_job.hpp"

namespace entomb {

// Runs Entomb's own jobs. They do not queue: each works for a job that already has a place.
class Helpers {
 public:
  // Has the helper's files if its command ran. Called in a later turn of the loop.
  using Receiver = std::function<void(const JobResult&, std::shared_ptr<const SandboxFiles>)>;

  [[nodiscard]] virtual Ticket start(HelperJob job, HostAccess access, Receiver receiver) = 0;
  // For a partner, which works for a job too, but has hooks and a permit as any job has.
  virtual void start_unqueued(Submission submission, JobHooks hooks) = 0;
  virtual void cancel(const std::string& id) = 0;

 protected:
  ~Helpers() = default;
};

}  // namespace entomb
