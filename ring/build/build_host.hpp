#pragma once

#include "core/job/build_request.hpp"
#include "core/job/request_fields.hpp"
#include "ring/supervisor/supervisor.hpp"

namespace entomb {

// A request that its principal may make. It has yet to be validated.
struct Approval {
  Request request;
  Permit permit;
  Share share;
};
// Any thread may call it.
using Approver = std::function<Result<Approval>(const GivenRequest&)>;

// Where a build's jobs go, and who judges them. Use it only on the loop.
struct BuildHost {
  // With no policy and no records.
  static BuildHost alone(Supervisor& supervisor);

  Supervisor& supervisor;
  // Under the policy as it is now.
  std::function<Approver()> approver;
  // Dropping the ticket cancels the job, though its hooks may still be called.
  std::function<Ticket(Submission, JobHooks)> submit;
};

// Called on the loop. They may be empty, and must not drop the build's ticket.
struct BuildListener {
  std::function<void(const BuildEvent&)> on_step;
  std::function<void(Stream, std::string_view)> on_output;  // It is hostile.
};

// Builds the image, and stores it under its tag. `given` says which fields of the request's `steps` were given. `done`
// is called once, in a later turn of the loop, and may drop the ticket. That must be dropped before the supervisor is.
Ticket start_build(BuildHost host, BuildRequest request, GivenRequest::Marks given, BuildListener listener,
                   std::function<void(Result<BuiltImage>)> done);

}  // namespace entomb
