#include "ring/server/intake.hpp"

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/job/request_json.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// A verb's own paths are resolved too, and a partner may have paths or a verb.
bool checking_can_block(const Message::Params& params) {
  const auto names_host_paths = [&](const RequestField& field) {
    return field.needs.visit_paths != nullptr && params.request.has(field);
  };
  return params.size > size_t{16} << 10 || params.request.has("verb") || params.request.has("partner") ||
         std::ranges::any_of(request_fields(), names_host_paths);
}

// Each command has a copy of its sandbox's defaults.
size_t inherited_bytes(const Intake::Incoming& incoming) {
  if (!incoming.sandbox) return 0;
  const Request& defaults = incoming.sandbox->defaults;
  constexpr size_t bytes_around_text = 64;
  size_t bytes = 0;
  for (const auto& [name, value] : defaults.env) bytes += 2 * bytes_around_text + name.size() + value.size();
  for (const std::string& rule : defaults.network.allow) bytes += bytes_around_text + rule.size();
  return bytes;
}

// A policy judges stdin that is streamed as it does any other.
Result<Authority::Approved> approve(const Authority& authority, const Intake::Incoming& incoming) {
  const Message::Params& params = *incoming.params;
  if (incoming.origin) {
    ENTOMB_LET(Authority::Approved approved, authority.approve(params.request, incoming.kind));
    approved.request = as_fork(std::move(approved.request));
    return approved;
  }
  if (!params.interactive) return authority.approve(params.request, incoming.kind, incoming.sandbox.get());
  if (params.request.has("stdin")) return invalid_field("stdin", "an interactive job gets its stdin from write");
  GivenRequest with_stdin = params.request;
  with_stdin.mark(request_field("stdin"));
  return authority.approve(with_stdin, incoming.kind, incoming.sandbox.get());
}

}  // namespace

Permit permit_for(const Authority& authority, const Authority::Approved& approved, const StoreOptions& store) {
  Permit permit{.access = approved.access, .partner_access = approved.partner_access};
  if (const Grants* grants = authority.grants()) {
    permit.helpers = grants->git;
    permit.ceilings = grants->max.request.limits;
    permit.commands_have_a_share = true;
    permit.most_stored = grants->max_stored.value_or(Size{store.capacity.bytes / 2});
    permit.most_in_images = grants->max_images;
  }
  return permit;
}

Result<Authority> Intake::authority_of(const Caller& caller, const Message::Params& params) const {
  const auto uid = static_cast<uint64_t>(caller.uid);
  if (params.is_operators) {
    // The operator can still look into the jobs of a principal that the policy has lost. But a fork is a new sandbox of
    // that principal's, so it needs the grants now and at each later check.
    const Result<Authority> granted = Authority::of_operator(policy_, params.as);
    return granted || params.method == Method::fork ? granted : Authority::unrestricted(params.as);
  }
  return params.guest ? Authority::of_guest(policy_, uid, params.as) : Authority::of(policy_, uid, params.as);
}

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

void Intake::refuse_stranger(const CallPtr& call, const Message::Params& params, const Error& error) {
  const bool has_digest = params.request.given.any() && params.size < size_t{64} << 10 && !params.request_error;
  refuse(call, params.as, error, has_digest ? request_digest(params.request.request, book_.digest_secret()) : "",
         params.id);
}

Result<std::shared_ptr<QueuePlaces::Place>> Intake::take_place(const Authority& authority, size_t bytes) {
  if (closed_) return make_error(ErrorCode::draining, "the server is shutting down, and takes no new jobs");
  ENTOMB_TRY(check_trail(authority));
  return places_.take(authority, bytes);
}

Intake::Checked Intake::check(const Authority& authority, const Incoming& incoming, const std::string& secret,
                              const StoreOptions& store) {
  const Message::Params& params = *incoming.params;
  if (params.request_error) return {*params.request_error};
  Request as_submitted = params.request.request;
  as_submitted.principal = authority.principal();
  const std::string digest = request_digest(as_submitted, secret);
  std::shared_ptr<const OpenedSandbox> opened;
  const auto make = [&]() -> Result<Submission> {
    ENTOMB_LET(auto approved, approve(authority, incoming));
    ENTOMB_TRY(validate(approved.request, incoming.kind));
    if (params.interactive) ENTOMB_TRY(lower(approved.request, {.kind = incoming.kind, .streams_stdin = true}));
    ENTOMB_TRY(check_paths(approved));
    if (incoming.kind == RequestKind::sandbox) {
      OpenedSandbox opening = authority.note_opening(approved);
      // A fork has its origin's files, and so depends on every grant that those came by.
      if (incoming.origin) opening.used = incoming.sandbox->used;
      opened = std::make_shared<const OpenedSandbox>(std::move(opening));
    }
    Submission submission{.identity = result_for(approved.request),
                          .kind = incoming.kind,
                          .sandbox = incoming.sandbox_id,
                          .interactive = params.interactive,
                          .retry = params.retry,
                          .permit = permit_for(authority, approved, store),
                          .share = {authority.principal()},
                          .origin = incoming.origin};
    // A job and a sandbox that name the same verb are different things, and must not share a key.
    submission.identity.request_digest = incoming.kind == RequestKind::sandbox ? digest_of("open " + digest) : digest;
    submission.request = std::make_shared<const Request>(std::move(approved.request));
    if (const Grants* grants = authority.grants()) submission.share.most_running = grants->max_jobs;
    return submission;
  };
  Result<Submission> submission = make();
  return {std::move(submission), digest, std::move(opened)};
}

Result<> Intake::check_again(const Caller& caller, const Incoming& incoming, const Request& approved,
                             Permit& permit) const {
  ENTOMB_LET(const Authority authority, authority_of(caller, *incoming.params));
  ENTOMB_LET(const auto now, approve(authority, incoming));
  if (to_json(now.request) != to_json(approved))
    return make_error(ErrorCode::denied, "the policy for this job changed while it waited").with_fix("submit it again");
  permit = permit_for(authority, now, supervisor_.trees().store().options());
  return success();
}

void Intake::submit(const CallPtr& call, const Authority& authority, Incoming incoming, OnAccepted on_accepted) {
  const auto client = call->connection();
  if (!client) return;
  auto place = take_place(authority, incoming.params->size + inherited_bytes(incoming));
  if (!place) return refuse(call, authority.principal(), place.error(), "", incoming.sandbox_id);
  call->park();  // The queue's bounds cover it from here on.

  ++checking_;
  Passage passage{call,    std::move(incoming),  std::move(on_accepted), std::move(place.value()),
                  policy_, client->cancellations};
  supervisor_.workers().run_if(
      checking_can_block(*passage.incoming.params),
      [authority, incoming = passage.incoming, secret = book_.digest_secret(),
       store = supervisor_.trees().store().options()] { return check(authority, incoming, secret, store); },
      [this, passage, principal = authority.principal()](Checked checked) mutable {
        --checking_;
        passage.opened = std::move(checked.opened);
        if (checked.submission) return record(passage, std::move(checked.submission.value()));
        refuse(passage.call, principal, checked.submission.error(), checked.digest, passage.incoming.sandbox_id);
      },
      call->lane());
}

// Authority is checked again at each effect, if the policy has changed by then.
JobHooks Intake::hooks_for(const Passage& passage, std::shared_ptr<const Request> approved) const {
  JobHooks hooks;
  hooks.on_admission = [this, caller = passage.call->caller, incoming = passage.incoming, place = passage.place,
                        policy = passage.policy, approved = std::move(approved)](Permit& permit) -> Result<> {
    // Nothing else bounds the commands of a principal, so one keeps its place until it has ended.
    if (incoming.kind != RequestKind::command) place->leave();
    return policy == policy_ ? success() : check_again(caller, incoming, *approved, permit);
  };
  hooks.may_store = [this, caller = passage.call->caller, params = passage.incoming.params, policy = passage.policy,
                     opened = passage.opened](const Request& request, TreeStore::Kind kind,
                                              const std::string& name) -> Result<> {
    if (policy == policy_) return success();
    ENTOMB_LET(const Authority authority, authority_of(caller, *params));
    if (opened) ENTOMB_TRY(authority.may_still_use(*opened));
    return kind == TreeStore::Kind::image ? authority.may_still_save(request, name)
                                          : authority.may_still_replace_cache(request, name);
  };
  return hooks;
}

void Intake::record(const Passage& passage, Submission submission) {
  JobHooks hooks = hooks_for(passage, submission.request);
  const auto on_recorded = [this, passage, id = submission.identity.id](const Result<JobRecord>& job) {
    job ? accept(passage, {job.value(), job.value().id == id, passage.opened}) : passage.call->fail(job.error());
  };
  book_.submit(std::move(submission), passage.call->caller, std::move(hooks), on_recorded);
}

void Intake::accept(const Passage& passage, const Accepted& accepted) {
  const std::string& id = accepted.job.id;
  const auto client = passage.call->connection();
  const bool is_tied = accepted.is_new && !passage.incoming.params->detach;
  if (is_tied && client) {
    client->tied_jobs.insert(id);
    book_.watch(accepted.job, {client, [&tied = client->tied_jobs, id](const auto&) { tied.erase(id); }});
  }
  const bool was_given_up = is_tied && (!client || client->cancellations != passage.cancellations);
  if (was_given_up || (accepted.is_new && cancelling_)) book_.cancel(id, passage.call->caller);
  passage.on_accepted(accepted);
}

}  // namespace entomb
