#include "ring/server/ledger.hpp"

#include "core/base/format.hpp"

namespace entomb {

AuditEvent claim_event(const JobRecord& job, const Ledger::Earlier& earlier) {
  if (!earlier) return event_for(job, "submitted", job.caller, job.verb);
  if (earlier->request_digest == job.request_digest) return event_for(*earlier, "resubmitted", job.caller);
  return {"denied", job.caller, job.principal, earlier->id, job.request_digest, "its key belongs to another request"};
}

Error result_expired(const JobRecord& job) {
  return make_error(ErrorCode::expired, "the job {} ended as {}, and its result is no longer kept", job.id,
                    job.verdict);
}

}  // namespace entomb
