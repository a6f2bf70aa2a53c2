#include "ring/supervisor/submission.hpp"

#include "core/job/request_json.hpp"

namespace entomb {

Result<Submission> Submission::make(Request request, std::string_view digest_secret, RequestKind kind) {
  ENTOMB_TRY(validate(request, kind));
  JobResult identity = result_for(request);
  identity.request_digest = request_digest(request, digest_secret);
  return Submission{std::make_shared<const Request>(std::move(request)), std::move(identity), kind};
}

}  // namespace entomb
