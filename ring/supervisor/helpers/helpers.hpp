#pragma once

#include <functional>
#include <memory>

#include "core/job/job_result.hpp"
#include "ring/loop/ticket.hpp"
#include "ring/supervisor/submission.hpp"
#include "sandbox/supervisor/specs/helper_job.hpp"

namespace entomb {

// Runs Entomb's own jobs. A helper uses the place of the job that it works for. If that holds none, as an open sandbox
// does not, the helper queues for one. A job that holds a place must never wait for a helper that queues.
class Helpers {
 public:
  // Has the helper's files if its command ran. Called in a later turn of the loop.
  using Receiver = std::function<void(const JobResult&, std::shared_ptr<const SandboxFiles>)>;

  // `permit` is that of the job that it works for.
  virtual Ticket start(HelperJob job, const Permit& permit, Receiver receiver) = 0;
  // For helpers that must run one after another, without a wait between them. `on_place` is called in a later turn of
  // the loop, and they may then use the place until the ticket is dropped.
  virtual Ticket take_place(const Share& share, std::function<void()> on_place) = 0;
  // For a partner, which uses its job's place too, but has hooks and a permit as any job has.
  virtual void start_unqueued(Submission submission, JobHooks hooks) = 0;
  virtual void cancel(const std::string& id) = 0;

 protected:
  ~Helpers() = default;
};

}  // namespace entomb
