#include "ring/server/methods.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"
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
  if (method == Method::cancel && params->tied) return cancel_tied(call);
  if (method == Method::abandon) return call->abandon_other(params->call);
  const auto authority = intake_.authority_of(call->caller, *params);
  const bool submits = method == Method::submit || method == Method::run || method == Method::open;
  const bool by_operator = is_operator(*call, *params);
  if (!authority && (submits || !by_operator)) return intake_.refuse_stranger(call, *params, authority.error());
  if (method != Method::stats && method != Method::audit && (params->all || params->principal) && !by_operator) {
    return call->fail(
        make_error(ErrorCode::denied, "only the server's own user, as itself, sees all jobs, images and caches"));
  }
  switch (method) {
    case Method::submit:
    case Method::run:
      return intake_.submit(call, authority.value(), {params}, [this, call, params](const Intake::Accepted& accepted) {
        jobs_.answer_submission(call, *params, accepted, params->method == Method::run);
      });
    case Method::open:
      return sandboxes_.open(call, authority.value(), params);
    case Method::stats:
      return stats(call, *params, authority);
    case Method::audit:
      return audit(call, *params, authority);
    case Method::list:
    case Method::activity:
      return list(call, *params, authority);
    case Method::images:
    case Method::caches:
    case Method::remove_image:
    case Method::remove_cache:
    case Method::prune_images:
    case Method::build:
    case Method::pull:
    case Method::inspect_image:
    case Method::export_image:
      return use_trees(call, params, authority);
    default:
      return find_job(call, params, authority);
  }
}

void Methods::note_operator(const Call& call, const Message::Params& params, const std::string& principal,
                            const std::string& job) {
  const std::string what = params.all && job.empty() ? " of all" : params.name.empty() ? "" : " " + quote(params.name);
  // It takes nothing of the principal's share of the trail.
  book_.trail().note({.event = "operator",
                      .caller = call.caller,
                      .principal = principal,
                      .job = job,
                      .detail = std::string(name_of(params.method)) + what,
                      .charged = false});
}

void Methods::list(const CallPtr& call, const Message::Params& params, const Result<Authority>& authority) {
  const auto principal = params.all || !authority ? std::nullopt : std::optional(authority.value().principal());
  if (params.method == Method::list) {
    const auto newest = static_cast<int64_t>(std::min<uint64_t>(params.limit, Records::most_listed));
    const JobQuery query{.principal = principal, .name = params.name, .newest = newest, .before = params.before};
    return call->answer(list_jobs(book_, query, call->lane()));
  }
  if (params.id.empty()) return call->answer(list_activity(supervisor_, book_, book_.live_ids(principal)));
  const JobRecord* const job = book_.live_record(params.id);
  if (job == nullptr || (principal && job->principal != *principal)) return call->answer("[]");
  call->answer(list_activity(supervisor_, book_, {params.id}));
}

void Methods::use_trees(const CallPtr& call, const Params& params, const Result<Authority>& given) {
  const bool lists = params->method == Method::images || params->method == Method::caches;
  const bool needs_operator = !given || params->all || params->principal;
  const std::string owner = params->principal.value_or("");
  if (needs_operator) {
    params->all = !params->principal && (params->all || lists);
    params->is_operators = true;
    note_operator(*call, *params, owner, "");
  }
  // A principal's grants say which images it may run, and not which the operator may see.
  const Authority authority = needs_operator ? Authority::unrestricted(owner) : given.value();
  switch (params->method) {
    case Method::images:
    case Method::caches:
      return trees_.list(call, authority, *params);
    case Method::remove_image:
    case Method::remove_cache:
      return trees_.remove(call, authority, *params);
    case Method::prune_images:
      return trees_.prune(call, authority);
    case Method::build:
      return builds_.build(call, authority, params);
    default:
      return trees_.use_image(call, authority, params);
  }
}

void Methods::find_job(const CallPtr& call, const Params& params, const Result<Authority>& authority) {
  if (params->method == Method::cancel &&
      (call->connection()->gets.contains(params->id) || call->connection()->image_work.contains(params->id))) {
    supervisor_.cancel(params->id);
    return call->answer("{}");
  }
  if (!authority || params->all) return find_any_job(call, params, std::nullopt);
  const auto take = [this, call, params, own = authority.value()](const Result<JobRecord>& job) {
    // The operator's own keys come first, but the start of an id must fit only one of everyone's jobs.
    const bool looks_further = !params->job.empty() && is_operator(*call, *params);
    if (job && (!looks_further || params->job == job.value().id || params->job == job.value().key))
      return on_job(call, params, own, job.value());
    if (job) return find_any_job(call, params, std::nullopt);
    if (!job.error().is(ErrorCode::not_found)) return call->fail(job.error());
    const std::optional<JobRecord> stand_in = stand_in_for_record(*params, own.principal());
    if (looks_further) return find_any_job(call, params, stand_in);
    stand_in ? on_job(call, params, own, *stand_in) : call->fail(job.error());
  };
  const std::string& principal = authority.value().principal();
  if (params->job.empty()) return book_.find(principal, params->id, params->key, take);
  book_.find_named(principal, params->job, call->lane(), take);
}

// Files can outlast their job's record, and the store knows whose they are. Without the record there is no knowing
// whether a policy still grants them, but they can always be discarded. A private server forgets a job that has
// ended, and a write or a resize that comes after that simply has no effect.
std::optional<JobRecord> Methods::stand_in_for_record(const Message::Params& params,
                                                      const std::string& principal) const {
  const Method method = params.method;
  const bool is_private = !book_.ledger().durable();
  const bool needs_no_record =
      method == Method::discard || (is_private && (method == Method::read || method == Method::adopt ||
                                                   method == Method::write || method == Method::resize));
  const bool has_id = params.job.empty() ? params.key.empty() : is_whole_id(params.job);
  if (!needs_no_record || !has_id) return std::nullopt;
  return JobRecord{.id = params.job.empty() ? params.id : params.job, .principal = principal, .state = JobState::done};
}

void Methods::find_any_job(const CallPtr& call, const Params& params, const std::optional<JobRecord>& stand_in) {
  if (!params->key.empty()) return call->fail(invalid_field("key", "each principal has its own keys, so give an id"));
  const auto take = [this, call, params, stand_in](const Result<JobRecord>& found) {
    if (!found && !(stand_in && found.error().is(ErrorCode::not_found))) return call->fail(found.error());
    const JobRecord& job = found ? found.value() : stand_in.value();
    // Typing to a command of its own is a part of that command, which the trail has already.
    const bool is_typing = params->method == Method::write || params->method == Method::resize;
    if (found && (!is_typing || job.caller.uid != call->caller.uid))
      note_operator(*call, *params, job.principal, job.id);
    params->as = job.principal;
    params->is_operators = true;
    const Result<Authority> authority = intake_.authority_of(call->caller, *params);
    authority ? on_job(call, params, authority.value(), job) : call->fail(authority.error());
  };
  if (params->job.empty()) return book_.find(std::nullopt, params->id, "", take);
  book_.find_named(std::nullopt, params->job, call->lane(), take);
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
  std::tie(params.filter.principal, params.filter.job) = std::pair(params.principal, params.job);
  if (!sees_all) {
    const std::string& own = authority.value().principal();
    if (params.principal.value_or(own) != own) return call->answer("[]");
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
