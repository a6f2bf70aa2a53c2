#include "core/policy/authority.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/policy/ceilings.hpp"
#include "core/policy/path_grants.hpp"
#include "core/policy/remote_access.hpp"
#include "core/policy/verbs.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// As it was when the sandbox was opened.
const Verb* verb_of(const OpenedSandbox& sandbox) {
  return sandbox.verb.empty() ? nullptr : &sandbox.used.opener().verb(sandbox.verb);
}

}  // namespace

Result<Authority> Authority::of_guest(std::shared_ptr<const Policy> policy, uint64_t uid, const std::string& as) {
  if (policy || uid != ::geteuid()) return of(std::move(policy), uid, as);
  return Authority(Principal::guest(as.empty() ? "guest" : as));
}

Result<Authority> Authority::of(std::shared_ptr<const Policy> policy, uint64_t uid, const std::string& as) {
  if (!policy) {
    if (uid == ::geteuid()) return Authority(Principal::unrestricted(as));
    return make_error(ErrorCode::denied, "uid {} may not use this server, which has no --policy", uid);
  }
  const auto name = policy->name_of(uid);
  if (!name) {
    return make_error(ErrorCode::denied, "the policy has no principal with uid {}", uid)
        .with_fix(advise_setting({"an entry of its own", "uid"}, std::to_string(uid)));
  }
  ENTOMB_LET(Principal caller, Principal::in(policy, *name));
  if (as.empty() || as == *name) return Authority(std::move(caller));
  // This comes first, so that only a caller that may act for a name learns whether the policy has it.
  ENTOMB_TRY(caller.demand({Grant::acts_for, as, "principal"}));
  ENTOMB_LET(Principal named, Principal::in(std::move(policy), as));
  return Authority(std::move(named));
}

Result<Authority> Authority::of_operator(std::shared_ptr<const Policy> policy, const std::string& principal) {
  if (!policy || principal.empty()) return unrestricted(principal);
  ENTOMB_LET(Principal granted, Principal::in(std::move(policy), principal));
  return Authority(std::move(granted));
}

// A partner is judged as a job of its own.
Result<Authority::Approved> Authority::approve(const GivenRequest& asked, RequestKind kind,
                                               const OpenedSandbox* sandbox) const {
  ENTOMB_LET(Approved job, approve_alone(asked, kind, sandbox));
  if (!asked.request.partner) return job;
  GivenRequest its_request = asked.partner();
  its_request.mark(request_field("stdin"));  // The job writes it, so a verb must accept that.
  auto partner = approve_alone(its_request, RequestKind::job, nullptr);
  if (!partner) return as_partners(partner.error());
  job.request.partner = std::make_shared<const Request>(std::move(partner.value().request));
  job.partner_access = std::move(partner.value().access);
  return job;
}

Result<Authority::Approved> Authority::approve_alone(const GivenRequest& asked, RequestKind kind,
                                                     const OpenedSandbox* sandbox) const {
  require((kind == RequestKind::command) == (sandbox != nullptr), "a command, and nothing else, has a sandbox");
  const std::string& verb = asked.request.verb;
  ENTOMB_TRY(asked.check_scope(kind));
  if (!verb.empty() && !asked.request.argv.empty())
    return make_error(ErrorCode::denied, "a request has a verb or an argv, not both");
  if (kind == RequestKind::sandbox) ENTOMB_TRY(principal_.demand({Grant::open}));
  // A job without an argv runs its image's.
  if (!verb.empty() || (kind == RequestKind::job && asked.has("image"))) ENTOMB_TRY(may_run(verb));
  if (sandbox != nullptr) ENTOMB_TRY(may_run_in(*sandbox, verb));
  // The verb comes before the other grants, so that no denial advises a grant that the verb would not let be used.
  ENTOMB_LET(const GivenRequest whole, verb.empty() ? asked : apply_verb(principal_, asked, kind));
  ENTOMB_LET(std::vector<Need> needs, needs_of(asked.request));
  for (const Need& need : needs) ENTOMB_TRY(check_without_opening(need));
  if (kind == RequestKind::sandbox) ENTOMB_TRY(may_shape_sandbox(asked));

  Request defaults = sandbox != nullptr ? sandbox->defaults : Request();
  if (kind == RequestKind::sandbox) defaults.limits.wall = usual_sandbox_wall;
  Request request = whole.over(std::move(defaults));
  request.principal = principal_.name();
  std::vector<std::string> credentials;
  if (grants() != nullptr) {
    ENTOMB_TRY(apply_ceilings(asked, kind, principal_, request));
    credentials = add_remote_access(request, *principal_.policy());
  }
  HostAccess access = access_for(principal_, request, std::move(credentials));
  return Approved{std::move(request), std::move(needs), std::move(access)};
}

// The access that comes with an approval judges a path each time that it is opened.
Result<> Authority::check_without_opening(const Need& need) const {
  if (!is_for_path(need.grant)) return principal_.demand(need);
  if (!need.value.starts_with('/')) return invalid_field(need.field, "a server takes only absolute host paths");
  // A guest may not even name a path that needs no grant, such as a `preload` under /usr.
  if (principal_.is_guest()) return principal_.denial(need);
  return success();
}

Result<> Authority::may_run(const std::string& verb) const {
  return principal_.demand(verb.empty() ? Need{Grant::argv, "", "argv"} : Need{Grant::verb, verb, "verb"});
}

// Variables and files in a sandbox would let the caller choose what a verb runs there, which is as good as an argv.
Result<> Authority::may_shape_sandbox(const GivenRequest& asked) const {
  if (!asked.request.verb.empty()) return success();
  for (const RequestField& field : request_fields()) {
    if (!asked.has(field) || field.with_verb == RequestField::WithVerb::caller || field.is_limit()) continue;
    if (field.path == "env" && asked.request.env.empty()) continue;
    return principal_.demand({Grant::argv, "", field.path});
  }
  return success();
}

Result<> Authority::may_run_in(const OpenedSandbox& sandbox, const std::string& verb) const {
  ENTOMB_TRY(may_still_use(sandbox));
  if (!verb.empty()) return check_verb_fits(principal_, verb, verb_of(sandbox));
  if (sandbox.verb.empty()) return success();
  return make_error(ErrorCode::denied, "{} opened this sandbox with a verb, so it runs only verbs", quote(principal()))
      .with_field("argv");
}

OpenedSandbox Authority::note_opening(const Approved& approved) const {
  const Request& request = approved.request;
  return {request.verb, defaults_for_commands(request), UsedGrants(principal_, approved.needs, request.limits)};
}

Result<> Authority::may_still_use(const OpenedSandbox& sandbox) const {
  const Principal& opener = sandbox.used.opener();
  if (grants() == nullptr || principal_.policy() == opener.policy()) return success();
  if (!opener.policy()) return make_error(ErrorCode::denied, "a guest may use only sandboxes that a guest has opened");
  ENTOMB_TRY(sandbox.used.check_kept(principal_));
  if (sandbox.verb.empty()) return success();
  const Result<> fit = check_verb_fits(principal_, sandbox.verb, verb_of(sandbox));
  if (fit) return success();
  return taken_back(principal_, fit.error().field, formatted("undo the change to the verb {}", quote(sandbox.verb)));
}

Result<> Authority::may_transfer(const OpenedSandbox& sandbox, std::string_view accepted) const {
  ENTOMB_TRY(may_still_use(sandbox));
  if (sandbox.verb.empty()) return principal_.demand({Grant::argv, "", accepted});
  return check_accepts(principal_, sandbox.verb, accepted, accepted);
}

Result<> Authority::may_transfer_as(const OpenedSandbox& sandbox, const std::string& user) const {
  ENTOMB_TRY(check_user(user));
  if (!user.empty() && !sandbox.verb.empty())
    return make_error(ErrorCode::denied, "only the verb can choose its sandbox's user").with_field("user");
  return Request{.user = user}.names_user() ? principal_.demand({Grant::root, "", "user"}) : success();
}

Result<> Authority::may_save(const OpenedSandbox& sandbox, const std::string& name) const {
  ENTOMB_TRY(check_stored_name("save", name));
  ENTOMB_TRY(may_transfer(sandbox, "save"));
  return principal_.demand({Grant::save, name, "save"});
}

Result<> Authority::may_set_rules(const OpenedSandbox& sandbox, const std::vector<std::string>& allow) const {
  ENTOMB_TRY(check_rules(allow));
  if (allow.empty()) return success();
  ENTOMB_TRY(may_transfer(sandbox, "network"));
  return may_reach(allow);
}

Result<> Authority::may_reach(const std::vector<std::string>& allow) const {
  for (const std::string& rule : allow) ENTOMB_TRY(principal_.demand({Grant::network, rule, "network.allow"}));
  return success();
}

Result<> Authority::may_forward(const OpenedSandbox& sandbox) const {
  if (principal_.is_guest()) return make_error(ErrorCode::denied, "a guest may not listen on the host");
  return may_transfer(sandbox, "network");
}

Result<> Authority::may_still_save(const Request& approved, const std::string& name) const {
  ENTOMB_TRY(may_run(approved.verb));
  if (!approved.verb.empty()) ENTOMB_TRY(check_accepts(principal_, approved.verb, "save", "save"));
  return principal_.demand({Grant::save, name, "save"});
}

Result<> Authority::may_still_replace_cache(const Request& approved, const std::string& name) const {
  ENTOMB_TRY(may_run(approved.verb));
  if (approved.verb.empty()) return principal_.demand({Grant::cache, name, "caches"});
  const auto is_it = [&](const Cache& cache) { return cache.name == name && cache.is_stored(); };
  if (std::ranges::any_of(principal_.verb(approved.verb).fields.request.caches, is_it)) return success();
  return make_error(ErrorCode::denied, "the verb {}, which {} ran, may no longer write to it", quote(approved.verb),
                    quote(principal()))
      .with_field("caches");
}

Result<> Authority::may_adopt(const std::string& verb, const std::string& repo) const {
  if (grants() == nullptr) return success();
  ENTOMB_TRY(may_run(verb));
  ENTOMB_LET(const std::vector<Need> needs, needs_of({.repo = Repo{repo}}));
  for (const Need& need : needs) {
    const std::string reached = is_for_path(need.grant) ? without_links(need.value) : need.value;
    if (!principal_.has(need.grant, reached)) return principal_.denial(need);
  }
  return success();
}

Result<> check_paths(Authority::Approved& approved) {
  ENTOMB_TRY(check_own_paths(approved.request, approved.access));
  if (!approved.request.partner) return success();
  Request partner = *approved.request.partner;
  const Result<> checked = check_own_paths(partner, approved.partner_access.value_or(approved.access));
  return checked ? checked : as_partners(checked.error());
}

}  // namespace entomb
