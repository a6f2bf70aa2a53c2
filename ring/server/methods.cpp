#include "ring/server/methods.hpp"

#include "core/base/format.hpp"
#include "ring/server/listings.hpp"
#include "ring/server/protocol.hpp"

namespace entomb {

namespace {

// The server's own user can read its files anyway.
bool is_operator(const Call& call, const Message::Params& params) {
  return call.caller.uid == ::geteuid() && params.as.empty() && !params.guest;
}

}  // namespace

void Methods::dispatch(const CallPtr& call, const Params& params) {
  const Method method = params->method;
  const auto authority = intake_.authority_of(call->caller, *params);
  const bool is_let_in = authority || is_operator(*call, *params);
  if (method == Method::stats && is_let_in) return stats(call, *params, authority);
  if (method == Method::audit && is_let_in) return audit(call, *params, authority);
  if (params->all && is_let_in) return look_at_all(call, *params);
  if (method == Method::cancel && params->tied) return cancel_tied(call);
  if (method == Method::abandon) return call->abandon_other(params->call);
  if (!authority) return intake_.refuse_stranger(call, *params, authority.error());
  switch (method) {
    case Method::submit:
    case Method::run:
      return intake_.submit(call, authority.value(), {params}, [this, call, params](const Intake::Accepted& accepted) {
        jobs_.answer_submission(call, *params, accepted, params->method == Method::run);
      });
    case Method::open:
      return sandboxes_.open(call, authority.value(), params);
    case Method::list:
      return list(call, *params, authority.value().principal());
    case Method::images:
    case Method::caches:
      return trees_.list(call, authority.value(), *params);
    case Method::remove_image:
    case Method::remove_cache:
      return trees_.remove(call, authority.value(), *params);
    case Method::prune_images:
      return trees_.prune(call, authority.value());
    case Method::build:
      return builds_.build(call, authority.value(), params);
    case Method::pull:
    case Method::inspect_image:
    case Method::export_image:
      return trees_.use_image(call, authority.value(), params);
    default:
      return find_job(call, params, authority.value());
  }
}

void Methods::find_job(const CallPtr& call, const Params& params, const Authority& authority) {
  const Method method = params->method;
  if (method == Method::cancel &&
      (call->connection()->gets.contains(params->id) || call->connection()->image_work.contains(params->id))) {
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
                 job = JobRecord{.id = params->id, .principal = authority.principal(), .state = JobState::done};
               job ? on_job(call, params, authority, job.value()) : call->fail(job.error());
             });
}

void Methods::list(const CallPtr& call, const Message::Params& params, const std::optional<std::string>& principal) {
  const auto newest = static_cast<int64_t>(std::min<uint64_t>(params.limit, Records::most_listed));
  const JobQuery query{.principal = principal, .name = params.name, .newest = newest, .before = params.before};
  call->answer(list_jobs(book_, query, call->lane()));
}

void Methods::look_at_all(const CallPtr& call, const Message::Params& params) {
  if (!is_operator(*call, params))
    return call->fail(make_error(ErrorCode::denied, "only the server's own user, as itself, sees all jobs"));
  if (params.method == Method::list) return list(call, params, std::nullopt);
  if (!params.key.empty()) return call->fail(invalid_field("all", "each principal has its own keys, so give an id"));
  book_.find(std::nullopt, params.id, "", [this, call](const Result<JobRecord>& job) {
    job ? jobs_.observe(call, job.value()) : call->fail(job.error());
  });
}

void Methods::stats(const CallPtr& call, const Message::Params& params, const Result<Authority>& authority) {
  json::object answer = stats_();
  if (params.usage) {
    const auto only = is_operator(*call, params) ? std::nullopt : std::optional(authority.value().principal());
    answer["usage"] = book_.metrics().to_json(only);
  }
  call->answer(json_text(answer));
}

void Methods::audit(const CallPtr& call, Message::Params& params, const Result<Authority>& authority) {
  const Grants* grants = authority ? authority.value().grants() : nullptr;
  const bool sees_all = is_operator(*call, params) || (grants != nullptr && grants->audit);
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
      if (job.state == JobState::done && supervisor_.has_background(job.id))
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
    case Method::snapshot:
      return sandboxes_.snapshot(call, authority, job, params->name);
    case Method::fork:
      return sandboxes_.fork(call, authority, job, params);
    case Method::network:
      return sandboxes_.set_rules(call, authority, job, params->allow);
    case Method::forward:
      return sandboxes_.forward(call, authority, job, *params);
    case Method::close:
      return sandboxes_.close(call, authority, job, params->name);
    default:
      return on_files(call, *params, authority, job);
  }
}

void Methods::on_files(const CallPtr& call, const Message::Params& params, const Authority& authority,
                       const JobRecord& job) {
  if (params.method == Method::discard && has_ended(job.state)) return files_.discard(call, job);
  if (job.state != JobState::done)
    return call->fail(
        make_error(ErrorCode::not_found, "the job {} is {}, and has no files", job.id, name_of(job.state)));
  if (params.method == Method::read) return files_.read(call, authority, job, params.artifact, params.offset);
  require(params.method == Method::adopt, "a method has no handler");
  files_.adopt(call, authority, job);
}

}  // namespace entomb
