#pragma once

#include <functional>
#include <memory>

#include "core/base/fd.hpp"
#include "core/job/file_piece.hpp"
#include "core/job/job_result.hpp"
#include "core/job/permit.hpp"
#include "core/job/plan.hpp"
#include "core/store/tree_store.hpp"
#include "ring/supervisor/job_queue.hpp"
#include "ring/supervisor/sandboxes/sandbox_copy.hpp"
#include "sandbox/supervisor/specs/command_spec.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// A valid request with its digest. Making one takes time in proportion to its inline bytes, and needs no loop.
struct Submission {
  static Result<Submission> make(Request request, std::string_view digest_secret, RequestKind kind = RequestKind::job);

  [[nodiscard]] Circumstances circumstances() const {
    return {kind, role, standard_input || interactive, origin != nullptr};
  }

  std::shared_ptr<const Request> request;
  JobResult identity;  // The id, key, principal, labels and request digest.
  RequestKind kind = RequestKind::job;
  Plan::Role role = Plan::Role::job;
  std::string sandbox;             // Of a command: the id of the open sandbox that it is to run in.
  Fd standard_input;               // If open, read in place of the request's stdin.
  bool interactive = false;        // Its stdin comes through Supervisor::write_stdin().
  std::vector<std::string> retry;  // If its key has one of these verdicts on record, it is run again.
  Permit permit;
  Share share;
  std::shared_ptr<const SandboxCopy> origin;  // Of a fork, or a build's step.
  std::string build_step;  // If it is not empty, the job is a RUN, and is saved as the step with this key.
  // These four are of a helper. A build's step may have attachments too.
  std::vector<SandboxSpec::Attachment> attachments;
  bool seal_home = false;
  std::shared_ptr<const JobUser> user;
  std::shared_ptr<const Fd> program;
  std::shared_ptr<const PartnerEnds> partner_ends;  // Of a partner.
};

// Called on the loop. They may call the supervisor.
struct JobHooks {
  std::function<void(JobResult)> on_result;
  // All of the output as it comes, whatever the result will keep.
  std::function<void(Stream, std::string_view)> on_output;
  // Before any of its output. For an open sandbox, this says that it takes commands.
  std::function<void()> on_start;
  // As it leaves its queue. An error refuses it; otherwise the hook may replace the permit that it was given.
  std::function<Result<>(Permit&)> on_admission;
  // Of a helper, or of a partner that has `collect`, if its command ran. It must not call the supervisor.
  std::function<void(std::shared_ptr<const SandboxFiles>)> on_files;
  // The first time that a target is allowed, or denied.
  std::function<void(const NetworkUse&)> on_target;
  // What the pull of its image prints. That is hostile.
  std::function<void(std::string_view)> on_progress;
  // When its command died, or was given up. It must not call the supervisor.
  std::function<void(Clock::time_point)> on_death;
  // Just before it, or its partner, saves an image or replaces a cache of this name. It must not call the supervisor.
  std::function<Result<>(const Request&, TreeStore::Kind, const std::string& name)> may_store;
  // Of a build's step, once it is stored. It must not call the supervisor.
  std::function<void(HeldTree)> on_saved;
};

}  // namespace entomb
