#include "ring/server/methods.hpp"

#include "core/base/format.hpp"
#include "ring/server/listings.hpp"
#include "ring/server/protocol.hpp"

namespace entomb {

void Methods::dispatch(const CallPtr& call, const std::string& method, Params params, size_t size) {
  if (method == "submit" || method == "run") {
    GivenRequest request = std::exchange(params.request, {});
    return submit(call, params, std::move(request), size, method == "run");
  }
  const auto authority = Authority::of(policy_, static_cast<uint64_t>(call->caller.uid), params.as);
  // The server's own user can read its files anyway.
  const bool is_operator = call->caller.uid == ::geteuid() && params.as.empty();
  if (method == "stats" && (is_operator || authority)) return call->answer(json_text(stats_()));
  if (method == "audit" && (is_operator || authority)) return audit(call, params, authority);
  if (method == "cancel" && params.tied) return cancel_tied(call);
  if (!authority) return intake_.refuse(call, params.as, authority.error(), "", params.id);
  const std::string& principal = authority.value().principal();
  if (method == "list") {
    const auto newest = static_cast<int64_t>(std::min<uint64_t>(params.limit, 10'000));
    return call->answer(list_jobs(book_, {principal, newest}, call->lane()));
  }
  book_.find(principal, params.id, params.key,
             [this, method, call, authority = authority.value(), params](Result<JobRecord> job) {
               // Files can outlast their job's record, and the store knows whose they are. Without the record there is
               // no knowing whether a policy still grants them, but they can always be discarded.
               const bool needs_no_record =
                   method == "discard" || (!book_.ledger().durable() && (method == "read" || method == "adopt"));
               if (!job && job.error().is(ErrorCode::not_found) && params.key.empty() && needs_no_record)
                 job = JobRecord{.id = params.id, .principal = authority.principal(), .state = "done"};
               job ? on_job(call, method, params, authority, job.value()) : call->fail(job.error());
             });
}

void Methods::submit(const CallPtr& call, const Params& params, GivenRequest request, size_t size, bool wait) {
  intake_.submit(call, {std::move(request), params.request_error, size, params.as, params.detach},
                 [this, call, wait, params](const JobRecord& job, bool is_new) {
                   const auto summary = [&] {
                     json::object object = to_json(job);
                     object["new"] = is_new;
                     return object;
                   };
                   if (!wait) return call->answer(json_text(summary()));
                   if (params.announce) call->notify("accepted", summary());
                   if (params.stream && !is_new) return jobs_.logs(call, job, true);
                   params.stream ? jobs_.stream(call, job, !params.detach) : jobs_.wait(call, job);
                   book_.watch(
                       job, {call->connection(), [this, id = job.id](const auto&) { book_.ledger().delivered(id); }});
                 });
}

void Methods::audit(const CallPtr& call, Params params, const Result<Authority>& authority) {
  const Grants* grants = authority ? authority.value().grants() : nullptr;
  const bool sees_all = (call->caller.uid == ::geteuid() && params.as.empty()) || (grants != nullptr && grants->audit);
  if (!sees_all) {
    const std::string& own = authority.value().principal();
    if (params.filter.principal.value_or(own) != own) return call->answer("[]");
    params.filter.principal = own;
  }
  call->answer(list_events(book_, std::move(params.filter), call->lane()));
}

void Methods::cancel_tied(const CallPtr& call) {
  const auto client = call->connection();
  ++client->cancellations;
  for (const std::string& id : client->tied_jobs) book_.cancel(id, call->caller);
  call->answer("{}");
}

void Methods::on_job(const CallPtr& call, const std::string& method, const Params& params, const Authority& authority,
                     const JobRecord& job) {
  if (method == "observe") return jobs_.observe(call, job);
  if (method == "logs") return jobs_.logs(call, job, params.follow);
  if (method == "cancel") book_.cancel(job.id, call->caller);
  if (method == "cancel" || method == "wait") return jobs_.wait(call, job);
  if (method == "discard" && (job.state == "done" || job.state == "expired")) return files_.discard(call, job);
  if (job.state != "done")
    return call->fail(make_error(ErrorCode::not_found, "the job {} is {}, and has no files", job.id, job.state));
  method == "read" ? files_.read(call, authority, job, params.artifact, params.offset)
                   : files_.adopt(call, authority, job);
}

}  // namespace entomb
