#pragma once

#include "ring/server/build_calls.hpp"
#include "ring/server/file_calls.hpp"
#include "ring/server/sandbox_calls.hpp"
#include "ring/server/tree_calls.hpp"

namespace entomb {

// The control socket's methods: finds the caller's authority and the job, and hands the call on.
class Methods {
 public:
  using Params = std::shared_ptr<Message::Params>;

  Methods(Supervisor& supervisor, JobBook& book, Intake& intake, std::function<json::object()> stats)
      : supervisor_(supervisor),
        book_(book),
        intake_(intake),
        jobs_(supervisor, book),
        files_(supervisor, book, intake),
        sandboxes_(supervisor, book, intake, jobs_),
        trees_(supervisor, book, intake),
        builds_(supervisor, book, intake),
        stats_(std::move(stats)) {}

  void dispatch(const CallPtr& call, const Params& params);
  [[nodiscard]] bool has_builds() const { return !builds_.idle(); }
  void note_reload() { sandboxes_.take_back_networks(); }

 private:
  // Each of these three has no authority for the server's own user, if the policy has no entry for it.
  void list(const CallPtr& call, const Message::Params& params, const Result<Authority>& authority);
  void use_trees(const CallPtr& call, const Params& params, const Result<Authority>& authority);
  void find_job(const CallPtr& call, const Params& params, const Result<Authority>& authority);
  void stats(const CallPtr& call, const Message::Params& params, const Result<Authority>& authority);
  void audit(const CallPtr& call, Message::Params& params, const Result<Authority>& authority);
  void cancel_tied(const CallPtr& call);
  [[nodiscard]] std::optional<JobRecord> stand_in_for_record(const Message::Params& params,
                                                             const std::string& principal) const;
  // These two are for the server's own user.
  void find_any_job(const CallPtr& call, const Params& params, const std::optional<JobRecord>& stand_in);
  void note_operator(const Call& call, const Message::Params& params, const std::string& principal,
                     const std::string& job);
  void on_job(const CallPtr& call, const Params& params, const Authority& authority, const JobRecord& job);
  void on_files(const CallPtr& call, const Message::Params& params, const Authority& authority, const JobRecord& job);

  Supervisor& supervisor_;
  JobBook& book_;
  Intake& intake_;
  JobCalls jobs_;
  FileCalls files_;
  SandboxCalls sandboxes_;
  TreeCalls trees_;
  BuildCalls builds_;
  std::function<json::object()> stats_;
};

}  // namespace entomb
