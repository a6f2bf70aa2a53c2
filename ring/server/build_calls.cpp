#include "ring/server/build_calls.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/build/build_json.hpp"
#include "ring/server/protocol.hpp"

namespace entomb {
namespace {

// A client that falls far behind misses output, and is told how much.
BuildListener listener_for(const std::weak_ptr<Call>& weak) {
  const auto on_step = [weak](const BuildEvent& event) {
    if (const CallPtr call = weak.lock()) call->notify("step", to_json(event));
  };
  const auto on_output = [weak, dropped = uint64_t{0}](Stream stream, std::string_view bytes) mutable {
    const CallPtr call = weak.lock();
    const auto connection = call ? call->connection() : nullptr;
    if (!connection || connection->is_far_behind()) {
      dropped += bytes.size();
    } else {
      call->notify("output", output_piece("", stream, bytes, std::exchange(dropped, 0)));
    }
  };
  return {on_step, on_output};
}

}  // namespace

Ticket BuildCalls::submit(Submission submission, const Caller& caller, JobHooks hooks) {
  const auto is_wanted = std::make_shared<bool>(true);
  const std::string id = submission.identity.id;
  const auto on_recorded = [this, is_wanted, id, caller, on_result = hooks.on_result](const Result<JobRecord>& job) {
    if (!job) return on_result(refusal({}, job.error()));
    if (!*is_wanted || intake_.is_cancelling()) book_.cancel(id, caller);
  };
  // The result may drop the ticket while the book still lists the job.
  hooks.on_result = [is_wanted, tell = std::move(hooks.on_result)](JobResult result) {
    *is_wanted = false;
    tell(std::move(result));
  };
  book_.submit(std::move(submission), caller, std::move(hooks), on_recorded);
  return Ticket([this, is_wanted, id, caller, server = std::weak_ptr(under_way_)] {
    if (std::exchange(*is_wanted, false) && !server.expired()) book_.cancel(id, caller);
  });
}

BuildHost BuildCalls::host_for(const Caller& caller, const Params& params) {
  const auto approver = [this, caller, params]() -> Approver {
    Result<Authority> now = intake_.authority_of(caller, *params);
    if (now) {
      if (const Result<> room = intake_.check_trail(now.value()); !room) now = room.error();
    }
    return [now, store = supervisor_.trees().store().options()](const GivenRequest& asked) -> Result<Approval> {
      ENTOMB_LET(const Authority& authority, now);
      ENTOMB_LET(Authority::Approved approved, authority.approve(asked));
      Approval approval{.permit = permit_for(authority, approved, store), .share = {authority.principal()}};
      approval.request = std::move(approved.request);
      if (const Grants* grants = authority.grants()) approval.share.most_running = grants->max_jobs;
      return approval;
    };
  };
  return {supervisor_, approver, [this, caller](Submission submission, JobHooks hooks) -> Ticket {
            return submit(std::move(submission), caller, std::move(hooks));
          }};
}

void BuildCalls::build(const CallPtr& call, const Authority& authority, const Params& params) {
  const std::string& principal = authority.principal();
  if (params->request_error) return intake_.refuse(call, principal, *params->request_error);
  if (under_way_->count(principal) >= most_at_once) {
    return intake_.refuse(call, principal,
                          make_error(ErrorCode::queue_full, "a principal may run {} builds at once", most_at_once)
                              .with_fix("wait for one to end"));
  }
  constexpr size_t bytes_of_a_plan = size_t{1} << 20;
  auto place = intake_.take_place(authority, params->size + bytes_of_a_plan);
  if (!place) return intake_.refuse(call, principal, place.error());
  call->park();
  call->allow_abandoning();
  const auto counted = std::make_shared<Ticket>(
      [all = under_way_, own = under_way_->insert(principal), place = place.value()] { all->erase(own); });
  const std::string detail = formatted("{} from {}", quote(params->build.tag), quote(params->build.context));
  book_.trail().note({"build", call->caller, principal, "", "", detail}, [=, this](const Result<>& noted) {
    if (!noted) return call->fail(noted.error());
    if (!call->interest().expired()) start(call, principal, params, std::move(*counted));
  });
}

// The connection owns the call, and that owns the build. A build that it drops has its last event too.
void BuildCalls::start(const CallPtr& call, const std::string& principal, const Params& params, Ticket place) {
  const std::string tag = params->build.tag;
  const auto last = std::make_shared<AuditEvent>(
      AuditEvent{"build_failed", call->caller, principal, "", "", quote(tag) + ": its client has left it"});
  Ticket ending([this, last] { book_.trail().note(*last); });
  const auto conclude = [this, weak = std::weak_ptr(call), principal, tag, last](const Result<BuiltImage>& image) {
    const CallPtr waiting = weak.lock();
    if (!waiting) return;
    const std::string detail = formatted(
        "{}: {}", quote(tag), image ? image.value().digest : printable(image.error().message.substr(0, 1024)));
    *last = {image ? "built" : "build_failed", waiting->caller, principal, "", "", detail};
    if (!image && image.error().is(ErrorCode::denied)) return intake_.refuse(waiting, principal, image.error());
    image ? waiting->answer(json_text(to_json(tag, image.value()))) : waiting->fail(image.error());
  };
  BuildRequest request = std::move(params->build);
  request.steps = params->request.request;
  request.steps.principal = principal;
  Ticket build = start_build(host_for(call->caller, params), std::move(request), params->request.given,
                             listener_for(call), conclude);
  call->keep_until_answered(Ticket::keeping_alive(std::move(place), std::move(ending), std::move(build)));
}

}  // namespace entomb
