#pragma once

#include "ring/server/file_calls.hpp"
#include "ring/server/job_calls.hpp"
#include "ring/server/message.hpp"

namespace entomb {

// The control socket's methods: finds the caller's authority and the job, and hands the call on.
class Methods {
 public:
  using Params = Message::Params;

  Methods(Supervisor& supervisor, JobBook& book, Intake& intake, const std::shared_ptr<const Policy>& policy,
          std::function<json::object()> stats)
      : book_(book),
        intake_(intake),
        jobs_(supervisor, book),
        files_(supervisor, book, intake),
        policy_(policy),
        stats_(std::move(stats)) {}

  // `size` is that of the whole message.
  void dispatch(const CallPtr& call, const std::string& method, Params params, size_t size);

 private:
  void submit(const CallPtr& call, const Params& params, GivenRequest request, size_t size, bool wait);
  void audit(const CallPtr& call, Params params, const Result<Authority>& authority);
  void cancel_tied(const CallPtr& call);
  void on_job(const CallPtr& call, const std::string& method, const Params& params, const Authority& authority,
              const JobRecord& job);

  JobBook& book_;
  Intake& intake_;
  JobCalls jobs_;
  FileCalls files_;
  const std::shared_ptr<const Policy>& policy_;
  std::function<json::object()> stats_;
};

}  // namespace entomb
