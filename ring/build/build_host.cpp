#include "ring/build/build_host.hpp"

namespace entomb {

BuildHost BuildHost::alone(Supervisor& supervisor) {
  const auto approve = [](const GivenRequest& given) -> Result<Approval> { return Approval{given.request}; };
  const auto submit = [&supervisor](Submission submission, JobHooks hooks) {
    const std::string id = submission.identity.id;
    supervisor.submit(std::move(submission), std::move(hooks));
    return Ticket([&supervisor, id] { supervisor.cancel(id); });
  };
  return {supervisor, [approve] { return Approver(approve); }, submit};
}

}  // namespace entomb
