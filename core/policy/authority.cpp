#include "core/policy/authority.hpp"

#include <algorithm>
#include <filesystem>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/image_ref.hpp"
#include "core/policy/ceilings.hpp"
#include "core/policy/image_grants.hpp"
#include "core/policy/network_grants.hpp"
#include "core/policy/verbs.hpp"
#include "core/text/glob.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

using Use = HostAccess::Use;

bool is_under(const std::vector<std::string>& roots, const std::string& path) {
  const auto names = path_parts(path);
  return path.starts_with('/') && std::ranges::any_of(roots, [&](const std::string& root) {
           return Glob(root).match(names) == Glob::Match::yes;
         });
}

std::string real_path(const std::string& path) {
  std::error_code error;
  return std::filesystem::weakly_canonical(path, error);
}

// An image that a job has pulled is named after its source, so it takes the grant of that source. No glob grants a
// digest, since it would then grant every image.
bool grants_stored_name(const std::string& name, const Grants& grants) {
  const ImageRef image = ImageRef::parse(name);
  if (image.is_on_host()) return is_under(grants.image_paths, real_path(image.place));
  return is_digest(name) ? std::ranges::count(grants.images, name) > 0 : grants_image(image, grants);
}

Result<> check_absolute(Request request) {
  bool absolute = true;
  visit_host_paths(request, [&](Use, const std::string& path) { absolute &= path.starts_with('/'); });
  if (absolute) return success();
  return make_error(ErrorCode::invalid_request, "a server takes only absolute host paths");
}

// As it was when the sandbox was opened.
const Verb* verb_of(const OpenedSandbox& sandbox) {
  return sandbox.verb.empty() ? nullptr : &sandbox.policy->verbs.at(sandbox.verb);
}

// What a verb names is the operator's choice, and needs no grant.
struct VerbsPlaces {
  std::set<std::string> mounts;
  std::string scratch;
  std::string image;       // As the verb writes it.
  std::string image_path;  // Only of an image on the host.
};

VerbsPlaces places_of_verb(const Request& request) {
  if (request.verb.empty()) return {};
  VerbsPlaces places{.image = request.image};
  for (const auto* mounts : {&request.mounts, &request.overlays}) {
    for (const Mount& mount : *mounts) places.mounts.insert(real_path(mount.from));
  }
  for (const std::string& path : request.preload) places.mounts.insert(real_path(path));
  if (!request.scratch.empty()) places.scratch = real_path(request.scratch);
  if (const ImageRef image = ImageRef::parse(request.image); image.is_on_host())
    places.image_path = real_path(image.place);
  return places;
}

// `credentials` are the policy's, and need no grant either.
HostAccess access_for(std::shared_ptr<const Policy> policy, const Grants* grants, const Request& request,
                      std::vector<std::string> credentials) {
  if (!request.verb.empty() && !request.image_credential.empty()) credentials.push_back(request.image_credential);
  return HostAccess([policy = std::move(policy), grants, verb = places_of_verb(request), credentials](
                        Use use, const std::string& path) {
    switch (use) {
      case Use::input:
        return is_under(grants->inputs, path);
      case Use::credential:
        return is_under(grants->inputs, path) ||
               std::ranges::any_of(credentials, [&](const std::string& own) { return real_path(own) == path; });
      case Use::mount:
        return is_under(grants->mounts, path) || verb.mounts.contains(path);
      case Use::preload:  // Any job can read /usr.
        return is_under(grants->mounts, path) || verb.mounts.contains(path) || is_within(path, "/usr");
      case Use::scratch:
        return is_under(grants->scratch, path) || (!verb.scratch.empty() && is_within(path, verb.scratch));
      case Use::repo:
        return is_under(grants->repos, path);
      case Use::image:
        return is_under(grants->image_paths, path) || (!verb.image_path.empty() && is_within(path, verb.image_path));
      case Use::stored_image:
        return path == verb.image || grants_stored_name(path, *grants);
    }
    return false;
  });
}

Result<> check_own_paths(Request& request, const HostAccess& access) {
  Result<> outcome = success();
  visit_host_paths(request, [&](Use use, const std::string& path) {
    if (!outcome) return;
    if (const auto opened = access.open(use, path, O_PATH); !opened && opened.error().is(ErrorCode::denied))
      outcome = opened.error();
  });
  return outcome;
}

constexpr std::string_view guest_policy = R"(
[principals."*"]
argv = true
partner = true
root = true
warm = ["*"]
images = ["*"]
save = ["*"]
caches = ["*"]
max_open = 64
max = { output = "16MiB", stack = "unlimited" }
)";

const std::shared_ptr<const Policy>& guests() {
  static const auto policy = std::make_shared<const Policy>(parse_policy(guest_policy).value());
  return policy;
}

// Not even a path that needs no grant, such as a `preload` under /usr.
Result<> check_no_host_paths(Request request) {
  std::string named;
  visit_host_paths(request, [&](Use, const std::string& path) { named = path; });
  if (named.empty()) return success();
  return make_error(ErrorCode::denied, "{} is a path of the host, and a guest may name none", quote(named));
}

}  // namespace

Result<Authority> Authority::of_guest(std::shared_ptr<const Policy> policy, uint64_t uid, const std::string& as) {
  if (policy || uid != ::geteuid()) return of(std::move(policy), uid, as);
  return Authority(guests(), as.empty() ? "guest" : as, &guests()->principals.at("*"));
}

Result<Authority> Authority::of(std::shared_ptr<const Policy> policy, uint64_t uid, const std::string& as) {
  if (!policy) {
    if (uid == ::geteuid()) return Authority(nullptr, as, nullptr);
    return make_error(ErrorCode::denied, "uid {} may not use this server, which has no --policy", uid);
  }
  const auto name = policy->name_of(uid);
  if (!name) return make_error(ErrorCode::denied, "the policy has no principal with uid {}", uid);
  const std::string principal = as.empty() ? *name : as;
  const Grants* grants = policy->grants_of(principal);
  if (principal != *name && !matches_any(policy->principals.at(*name).acts_for, principal)) {
    return make_error(ErrorCode::denied, "{} may not act for {}", quote(*name), quote(principal));
  }
  if (grants == nullptr) return make_error(ErrorCode::denied, "the policy grants {} nothing", quote(principal));
  return Authority(std::move(policy), principal, grants);
}

Result<> Authority::may_run(const std::string& verb) const {
  if (verb.empty() && grants_ != nullptr && !grants_->argv)
    return make_error(ErrorCode::denied, "{} may run only verbs, not its own argv", quote(principal_));
  if (verb.empty() || (grants_ != nullptr && policy_->verbs.contains(verb) && matches_any(grants_->verbs, verb)))
    return success();
  return make_error(ErrorCode::denied, "the policy grants {} no verb {}", quote(principal_), quote(verb));
}

Result<> Authority::may_adopt(const std::string& verb, const std::string& repo) const {
  if (grants_ == nullptr) return success();
  ENTOMB_TRY(may_run(verb));
  if (!repo.empty() && is_remote(repo)) return check_url_grants({repo}, *grants_);
  if (repo.empty() || is_under(grants_->repos, real_path(repo))) return success();
  return make_error(ErrorCode::denied, "{} is outside what the policy grants", quote(repo));
}

Result<> Authority::may_open(const GivenRequest& asked) const {
  const std::string& verb = asked.request.verb;
  if (grants_ != nullptr && grants_->max_open == 0)
    return make_error(ErrorCode::denied, "{} may not open sandboxes", quote(principal_))
        .with_fix("the policy's max_open grants that");
  if (grants_ == nullptr || grants_->argv || !verb.empty()) return may_run(verb);
  // Variables and files would let it choose what a verb runs.
  Verb no_verb;
  no_verb.accepts = {"limits"};
  return check_accepted(asked, no_verb, "a sandbox for verbs only");
}

Result<> Authority::may_run_in(const OpenedSandbox& sandbox, const std::string& verb) const {
  ENTOMB_TRY(may_still_use(sandbox));
  ENTOMB_TRY(may_run(verb));
  if (verb.empty() && !sandbox.verb.empty())
    return make_error(ErrorCode::denied, "a sandbox that was opened with a verb runs only verbs");
  if (verb.empty()) return success();
  return check_verb_fits(verb, policy_->verbs.at(verb), verb_of(sandbox));
}

OpenedSandbox Authority::note_opening(const Request& asked, const Request& approved) const {
  return {approved.verb, defaults_for_commands(approved), policy_, UsedGrants(asked, approved.limits),
          !approved.image.empty()};
}

Result<> Authority::may_still_use(const OpenedSandbox& sandbox) const {
  if (grants_ == nullptr || policy_ == sandbox.policy) return success();
  if (!sandbox.policy) return make_error(ErrorCode::denied, "a guest may use only sandboxes that a guest has opened");
  if (!sandbox.verb.empty()) ENTOMB_TRY(may_run(sandbox.verb));
  const bool verb_is_kept =
      sandbox.verb.empty() || check_verb_fits(sandbox.verb, policy_->verbs.at(sandbox.verb), verb_of(sandbox));
  if (verb_is_kept && sandbox.used.are_kept(*sandbox.policy->grants_of(principal_), *grants_)) return success();
  return make_error(ErrorCode::denied, "the policy has taken back something that this sandbox was opened with")
      .with_fix("close it, and open another");
}

Result<> Authority::may_transfer(const OpenedSandbox& sandbox, std::string_view accepted) const {
  ENTOMB_TRY(may_still_use(sandbox));
  if (grants_ == nullptr || (sandbox.verb.empty() ? grants_->argv : accepts(policy_->verbs.at(sandbox.verb), accepted)))
    return success();
  return make_error(ErrorCode::denied, "this sandbox runs only verbs, and was not opened with one that accepts {}",
                    accepted);
}

Result<> Authority::may_save(const OpenedSandbox& sandbox, const std::string& name) const {
  ENTOMB_TRY(check_stored_name("save", name));
  if (!sandbox.has_image) return invalid_field("save", "the sandbox was opened without an image");
  ENTOMB_TRY(may_transfer(sandbox, "save"));
  return grants_ != nullptr ? check_save_grant(name, *grants_) : success();
}

Result<> Authority::may_still_save(const Request& approved, const std::string& name) const {
  ENTOMB_TRY(may_run(approved.verb));
  if (grants_ == nullptr) return success();
  if (!approved.verb.empty() && !accepts(policy_->verbs.at(approved.verb), "save"))
    return make_error(ErrorCode::denied, "the verb {} no longer accepts save", quote(approved.verb));
  return check_save_grant(name, *grants_);
}

Result<> Authority::may_still_replace_cache(const Request& approved, const std::string& name) const {
  ENTOMB_TRY(may_run(approved.verb));
  if (grants_ == nullptr) return success();
  if (approved.verb.empty()) return check_cache_grant(name, *grants_);
  const auto is_it = [&](const Cache& cache) { return cache.name == name && !cache.read_only; };
  if (std::ranges::any_of(policy_->verbs.at(approved.verb).fields.request.caches, is_it)) return success();
  return make_error(ErrorCode::denied, "the verb {} may no longer write to it", quote(approved.verb));
}

Result<> Authority::check_own_grants(const Request& request) const {
  for (const Control control : request.waive) {
    if (!grants_->waive.contains(control))
      return make_error(ErrorCode::denied, "{} may not waive {}", quote(principal_), name_of(control));
  }
  for (const std::string& module : request.warm.python) {
    if (!matches_any(grants_->warm, module)) {
      return make_error(ErrorCode::denied, "{} may not start warm with {}", quote(principal_), quote(module))
          .with_fix("the policy's warm grants that");
    }
  }
  if (request.partner && !grants_->partner) {
    return make_error(ErrorCode::denied, "{} may not give a job a partner", quote(principal_))
        .with_fix("the policy's partner grants that");
  }
  ENTOMB_TRY(check_image_grants(request, *grants_));
  return check_network_grants(request, *grants_);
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
  ENTOMB_TRY(kind == RequestKind::sandbox ? may_open(asked)
             : sandbox != nullptr         ? may_run_in(*sandbox, verb)
                                          : may_run(verb));
  ENTOMB_TRY(check_absolute(asked.request));
  if (policy_ && policy_ == guests()) ENTOMB_TRY(check_no_host_paths(asked.request));
  if (grants_ != nullptr) ENTOMB_TRY(check_own_grants(asked.request));

  ENTOMB_LET(const GivenRequest whole, verb.empty() ? asked : apply_verb(asked, kind, policy_->verbs.at(verb)));
  Request defaults = sandbox != nullptr ? sandbox->defaults : Request();
  if (kind == RequestKind::sandbox) defaults.limits.wall = usual_sandbox_wall;
  Request request = whole.over(std::move(defaults));
  request.principal = principal_;
  if (grants_ == nullptr) return Approved{std::move(request), HostAccess([](Use, const std::string&) { return true; })};

  ENTOMB_TRY(apply_ceilings(asked, kind, *grants_, request));
  std::vector<std::string> credentials;
  if (request.repo && add_remote_access(*request.repo, *policy_)) credentials.push_back(request.repo->credential);
  if (add_registry_access(request, *policy_)) credentials.push_back(request.image_credential);
  HostAccess access = access_for(policy_, grants_, request, std::move(credentials));
  return Approved{std::move(request), std::move(access)};
}

Result<> check_paths(Authority::Approved& approved) {
  const auto partner = std::exchange(approved.request.partner, {});
  Result<> of_job = check_own_paths(approved.request, approved.access);
  approved.request.partner = partner;
  if (!of_job || !partner) return of_job;
  Request copy = *partner;
  const Result<> of_partner = check_own_paths(copy, approved.partner_access.value_or(approved.access));
  return of_partner ? of_partner : as_partners(of_partner.error());
}

}  // namespace entomb
