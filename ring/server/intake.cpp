#include "ring/server/intake.hpp"

#include "core/base/format.hpp"
#include "core/job/request_json.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

Permit permit_for(const Authority& authority, HostAccess access, Size store_size) {
  const Grants* grants = authority.grants();
  if (grants == nullptr) return {std::move(access)};
  return {std::move(access), grants->git, grants->max_stored.value_or(Size{store_size.bytes / 2})};
}

}  // namespace

void Intake::refuse(const CallPtr& call, const std::string& principal, const Error& error, const std::string& digest,
                    const std::string& job) {
  const auto brief = [](const std::string& text) { return printable(text.substr(0, 1024)); };
  const bool known = static_cast<bool>(Authority::of(policy_, static_cast<uint64_t>(call->caller.uid), ""));
  book_.trail().note_refusal({error.is(ErrorCode::denied) ? "denied" : "refused", call->caller, brief(principal),
                              brief(job), digest, brief(error.message)},
                             known, [call, error](const Result<>&) { call->fail(error); });
}

Result<> Intake::check_trail(const Authority& authority) const {
  const Grants* grants = authority.grants();
  return grants != nullptr ? book_.trail().check_share(authority.principal(), grants->max_events) : success();
}

Result<std::shared_ptr<void>> Intake::reserve(const Authority& authority, size_t bytes) {
  if (closed_) return make_error(ErrorCode::draining, "the server is shutting down, and takes no new jobs");
  ENTOMB_TRY(check_trail(authority));
  Load& all = loads_->first;
  if (all.jobs >= most_queued_ || all.bytes + bytes > most_request_bytes) {
    return make_error(ErrorCode::queue_full, "the server's queue is full ({} jobs, {} bytes); try again later",
                      all.jobs, all.bytes);
  }
  const auto own = loads_->second.try_emplace(authority.principal()).first;
  if (const Grants* grants = authority.grants();
      grants != nullptr &&
      (own->second.jobs >= grants->max_queued || own->second.bytes + bytes > most_request_bytes / 4)) {
    return make_error(ErrorCode::queue_full, "{} has its share of the queue ({} jobs); try again later",
                      quote(own->first), own->second.jobs);
  }
  for (Load* load : {&all, &own->second}) *load = {load->jobs + 1, load->bytes + bytes};
  return std::shared_ptr<void>(nullptr, [loads = loads_, own, bytes](void*) {
    for (Load* load : {&loads->first, &own->second}) *load = {load->jobs - 1, load->bytes - bytes};
    if (own->second.jobs == 0) loads->second.erase(own);
  });
}

Intake::Checked Intake::check(const Authority& authority, const Order& order, const std::string& secret,
                              Size store_size) {
  if (order.error) return {*order.error};
  Request as_submitted = order.request.request;
  as_submitted.principal = authority.principal();
  const std::string digest = request_digest(as_submitted, secret);
  const auto make = [&]() -> Result<Submission> {
    ENTOMB_LET(auto approved, authority.approve(order.request));
    ENTOMB_TRY(validate(approved.request));
    ENTOMB_TRY(check_paths(approved.request, approved.access));
    Submission submission{.identity = result_for(approved.request),
                          .permit = permit_for(authority, std::move(approved.access), store_size),
                          .share = {authority.principal()}};
    submission.identity.request_digest = digest;
    submission.request = std::make_shared<const Request>(std::move(approved.request));
    if (const Grants* grants = authority.grants()) submission.share.most_running = grants->max_jobs;
    return submission;
  };
  return {make(), digest};
}

Result<> Intake::check_again(const Caller& caller, const Order& order, const Request& approved, Permit& permit) const {
  ENTOMB_LET(const Authority authority, Authority::of(policy_, static_cast<uint64_t>(caller.uid), order.as));
  ENTOMB_LET(auto now, authority.approve(order.request));
  if (to_json(now.request) != to_json(approved))
    return make_error(ErrorCode::denied, "the policy for this job changed while it waited; submit it again");
  permit = permit_for(authority, std::move(now.access), supervisor_.store().capacity());
  return success();
}

void Intake::submit(const CallPtr& call, Order order, std::function<void(const JobRecord&, bool)> accepted) {
  const auto authority = Authority::of(policy_, static_cast<uint64_t>(call->caller.uid), order.as);
  if (!authority) {
    const bool readable = order.size < size_t{64} << 10 && !order.error;
    return refuse(call, order.as, authority.error(),
                  readable ? request_digest(order.request.request, book_.digest_secret()) : "");
  }
  const std::string& principal = authority.value().principal();
  auto place = reserve(authority.value(), order.size);
  if (!place) return refuse(call, principal, place.error());

  call->park();  // The queue's bounds cover it from here on.
  const auto shared = std::make_shared<const Order>(std::move(order));
  const auto on_recorded = [this, call, shared, accepted = std::move(accepted),
                            cancellations = call->connection()->cancellations](const std::string& id,
                                                                               const Result<JobRecord>& job) {
    if (!job) return call->fail(job.error());
    const bool is_new = job.value().id == id;
    const auto client = call->connection();
    if (is_new && !shared->detach && client) {
      client->tied_jobs.insert(id);
      book_.watch(job.value(), {client, [&tied = client->tied_jobs, id](const auto&) { tied.erase(id); }});
    }
    if (is_new && (cancelling_ || (!shared->detach && (!client || client->cancellations != cancellations))))
      book_.cancel(id, call->caller);
    accepted(job.value(), is_new);
  };
  const auto names = [&](const char* field) { return shared->request.has(field); };
  const bool blocks =
      shared->size > size_t{16} << 10 ||
      std::ranges::any_of(std::array{"verb", "repo.url", "inputs", "stdin", "mounts", "overlays", "scratch"}, names);
  ++checking_;
  supervisor_.workers().run_if(
      blocks,
      [authority = authority.value(), shared, secret = book_.digest_secret(), size = supervisor_.store().capacity()] {
        return check(authority, *shared, secret, size);
      },
      [this, call, shared, principal, on_recorded, place = std::move(place.value()),
       policy = policy_](Checked checked) mutable {
        --checking_;
        if (!checked.submission) return refuse(call, principal, checked.submission.error(), checked.digest);
        Submission& submission = checked.submission.value();
        // Shared, since the book copies this on its way to the job.
        auto on_admission =
            [this, caller = call->caller, shared, policy, request = submission.request,
             place = std::make_shared<std::shared_ptr<void>>(std::move(place))](Permit& permit) -> Result<> {
          place->reset();
          return policy == policy_ ? success() : check_again(caller, *shared, *request, permit);
        };
        const std::string id = submission.identity.id;
        book_.submit(std::move(submission), call->caller, std::move(on_admission),
                     [on_recorded, id](const Result<JobRecord>& job) { on_recorded(id, job); });
      },
      call->lane());
}

}  // namespace entomb
