#pragma once

#include "ring/build/build_host.hpp"
#include "ring/server/intake.hpp"

namespace entomb {

// Builds images for clients. Each RUN is a recorded job, and a build lasts only as long as its call.
class BuildCalls {
 public:
  using Params = std::shared_ptr<Message::Params>;
  static constexpr size_t most_at_once = 64;  // Of one principal, since each holds fds and a plan.

  BuildCalls(Supervisor& supervisor, JobBook& book, Intake& intake)
      : supervisor_(supervisor), book_(book), intake_(intake) {}
  BuildCalls(const BuildCalls&) = delete;

  void build(const CallPtr& call, const Authority& authority, const Params& params);
  [[nodiscard]] bool idle() const { return under_way_->empty(); }

 private:
  BuildHost host_for(const Caller& caller, const Params& params);
  Ticket submit(Submission submission, const Caller& caller, JobHooks hooks);
  void start(const CallPtr& call, const std::string& principal, const Params& params, Ticket place);

  Supervisor& supervisor_;
  JobBook& book_;
  Intake& intake_;
  // By principal. It expires with this, and a build that is dropped after that has no job left to cancel.
  std::shared_ptr<std::multiset<std::string>> under_way_ = std::make_shared<std::multiset<std::string>>();
};

}  // namespace entomb
