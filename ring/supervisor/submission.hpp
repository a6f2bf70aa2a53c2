#pragma once

#include <functional>
#include <memory>

#include "core/base/fd.hpp"
#include "core/job/job_result.hpp"
#include "core/job/permit.hpp"
#include "ring/supervisor/job_queue.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// A valid request with its digest. Making one takes time in proportion to its inline bytes, and needs no loop.
struct Submission {
  static Result<Submission> make(Request request, std::string_view digest_secret);

  std::shared_ptr<const Request> request;
  JobResult identity;  // The id, key, principal, labels and request digest.
  Fd standard_input;   // If open, read in place of the request's stdin.
  Permit permit;
  Share share;
  std::vector<SandboxSpec::Attachment> attachments;  // Of a helper.
};

// Called on the loop. They may call the supervisor.
struct JobHooks {
  std::function<void(JobResult)> on_result;
  // All of the output as it comes, whatever the result will keep.
  std::function<void(Stream, std::string_view)> on_output;
  std::function<void()> on_start;
  // As the job leaves the queue. An error refuses it; otherwise it may replace the permit that the job was given.
  std::function<Result<>(Permit&)> on_admission;
  // Just before on_result, if the command ran.
  std::function<void(std::shared_ptr<const SandboxFiles>)> on_remains;
  // The first time that a target is allowed, or denied.
  std::function<void(const NetworkUse&)> on_target;
};

}  // namespace entomb
