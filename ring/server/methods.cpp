#include "ring/server/methods.hpp"

#include "core/base/format.hpp"
#include "ring/server/listings.hpp"
#include "ring/server/protocol.hpp"
#include "ring/server/tree_calls.hpp"

namespace entomb {

void Methods::dispatch(const CallPtr& call, const Params& params) {
  const Method method = params->method;
  const auto authority = Authority::of(policy_, static_cast<uint64_t>(call->caller.uid), params->as);
  // The server's own user can read its files anyway.
  const bool is_operator = call->caller.uid == ::geteuid() && params->as.empty();
  if (method == Method::stats && (is_operator || authority)) return call->answer(json_text(stats_()));
  if (method == Method::audit && (is_operator || authority)) return audit(call, *params, authority);
  if (method == Method::cancel && params->tied) return cancel_tied(call);
  if (!authority) return intake_.refuse_stranger(call, *params, authority.error());
  switch (method) {
    case Method::submit:
    case Method::run:
      return intake_.submit(call, authority.value(), {params}, [this, call, params](const Intake::Accepted& accepted) {
        jobs_.answer_submission(call, *params, accepted, params->method == Method::run);
      });
    case Method::open:
      return sandboxes_.open(call, authority.value(), params);
    case Method::list: {
      const auto newest = static_cast<int64_t>(std::min<uint64_t>(params->limit, 10'000));
      return call->answer(list_jobs(book_, {authority.value().principal(), newest}, call->lane()));
    }
    case Method::images:
    case Method::caches:
      return list_trees(supervisor_, call, authority.value(), *params);
    case Method::remove_image:
    case Method::remove_cache:
      return remove_tree_by_name(supervisor_, book_, call, authority.value(), *params);
    default:
      return find_job(call, params, authority.value());
  }
}

void Methods::find_job(const CallPtr& call, const Params& params, const Authority& authority) {
  const Method method = params->method;
  if (method == Method::cancel && call->connection()->gets.contains(params->id)) {
    supervisor_.cancel(params->id);
    return call->answer("{}");
  }
  // Files can outlast their job's record, and the store knows whose they are. Without the record there is no knowing
  // whether a policy still grants them, but they can always be discarded. A private server forgets a job that has
  // ended, and a write or a resize that comes after that simply has no effect.
  const bool is_private = !book_.ledger().durable();
  const bool needs_no_record =
      method == Method::discard || (is_private && (method == Method::read || method == Method::adopt ||
                                                   method == Method::write || method == Method::resize));
  book_.find(authority.principal(), params->id, params->key,
             [this, call, authority, params, needs_no_record](Result<JobRecord> job) {
               if (!job && job.error().is(ErrorCode::not_found) && params->key.empty() && needs_no_record)
                 job = JobRecord{.id = params->id, .principal = authority.principal(), .state = "done"};
               job ? on_job(call, params, authority, job.value()) : call->fail(job.error());
             });
}

void Methods::audit(const CallPtr& call, Message::Params& params, const Result<Authority>& authority) {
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
  for (const std::string& id : client->gets) supervisor_.cancel(id);
  call->answer("{}");
}

void Methods::on_job(const CallPtr& call, const Params& params, const Authority& authority, const JobRecord& job) {
  switch (params->method) {
    case Method::observe:
      return jobs_.observe(call, job);
    case Method::logs:
      return jobs_.logs(call, job, params->follow);
    case Method::cancel:
      if (job.state == "done" && supervisor_.has_background(job.id))
        book_.trail().note(event_for(job, "cancelled", call->caller, "its background processes"));
      book_.cancel(job.id, call->caller);
      [[fallthrough]];
    case Method::wait:
      return jobs_.wait(call, job);
    case Method::write:
      return jobs_.write_stdin(call, job, std::move(params->bytes), params->end);
    case Method::resize:
      return call->conclude(supervisor_.resize(job.id, params->terminal));
    case Method::exec:
      return sandboxes_.exec(call, authority, job, params);
    case Method::put:
    case Method::get:
      return sandboxes_.transfer(call, authority, job, params);
    case Method::close:
      return sandboxes_.close(call, authority, job, params->name);
    default:
      return on_files(call, *params, authority, job);
  }
}

void Methods::on_files(const CallPtr& call, const Message::Params& params, const Authority& authority,
                       const JobRecord& job) {
  if (params.method == Method::discard && (job.state == "done" || job.state == "expired"))
    return files_.discard(call, job);
  if (job.state != "done")
    return call->fail(make_error(ErrorCode::not_found, "the job {} is {}, and has no files", job.id, job.state));
  if (params.method == Method::read) return files_.read(call, authority, job, params.artifact, params.offset);
  require(params.method == Method::adopt, "a method has no handler");
  files_.adopt(call, authority, job);
}

}  // namespace entomb
