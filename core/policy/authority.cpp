#include "core/policy/authority.hpp"

#include <algorithm>
#include <filesystem>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/request_json.hpp"
#include "core/policy/ceilings.hpp"
#include "core/policy/network_grants.hpp"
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

Result<> check_accepted(const json::object& submitted, const Request& request, const Verb& verb) {
  const auto accepts = [&](const std::string& field) { return std::ranges::count(verb.accepts, field) > 0; };
  constexpr std::string_view always[] = {"version", "verb", "params", "repo", "key", "principal", "labels"};
  for (const auto& [key, value] : submitted) {
    const std::string name(key);
    bool taken =
        value.is_null() || std::ranges::count(always, name) > 0 || accepts(name == "exclude" ? "inputs" : name);
    if (name == "env")
      taken |= std::ranges::all_of(request.env, [&](const auto& variable) { return accepts("env." + variable.first); });
    if (!taken)
      return make_error(ErrorCode::denied, "the verb {} does not accept the caller's {}", quote(request.verb), name);
  }
  for (const auto& [name, value] : request.params) {
    if (!verb.params.contains(name))
      return make_error(ErrorCode::denied, "the verb {} has no parameter {}", quote(request.verb), quote(name));
  }
  return success();
}

Result<> fill_parameters(const Verb& verb, Request& request) {
  for (std::string& argument : request.argv) {
    const auto declared =
        std::ranges::find_if(verb.params, [&](const auto& entry) { return argument == "{" + entry.first + "}"; });
    if (declared == verb.params.end()) continue;
    const auto& [name, parameter] = *declared;
    const auto given = request.params.find(name);
    if (given == request.params.end()) {
      if (!parameter.otherwise) return make_error(ErrorCode::invalid_request, "params.{}: is required", name);
      argument = *parameter.otherwise;
      continue;
    }
    argument = given->second;
    if (parameter.choices.empty() ? argument.starts_with('-') : !matches_any(parameter.choices, argument)) {
      return make_error(ErrorCode::denied, "params.{}: must {}", name,
                        parameter.choices.empty() ? "not begin with '-'" : "match " + join(parameter.choices, " or "));
    }
  }
  return success();
}

// A verb's own paths and a credential from the policy are the operator's, and need no grant.
HostAccess access_for(std::shared_ptr<const Policy> policy, const Grants* grants, const Request& request,
                      bool with_credential) {
  std::set<std::string> verb_mounts;
  std::string verb_scratch;
  if (!request.verb.empty()) {
    for (const auto* mounts : {&request.mounts, &request.overlays}) {
      for (const Mount& mount : *mounts) verb_mounts.insert(real_path(mount.from));
    }
    if (!request.scratch.empty()) verb_scratch = real_path(request.scratch);
  }
  return HostAccess([policy = std::move(policy), grants, verb_mounts, verb_scratch, with_credential](
                        Use use, const std::string& path) {
    switch (use) {
      case Use::input:
        return is_under(grants->inputs, path);
      case Use::credential:
        return with_credential || is_under(grants->inputs, path);
      case Use::mount:
        return is_under(grants->mounts, path) || verb_mounts.contains(path);
      case Use::scratch:
        return is_under(grants->scratch, path) || (!verb_scratch.empty() && is_within(path, verb_scratch));
      case Use::repo:
        return is_under(grants->repos, path);
    }
    return false;
  });
}

}  // namespace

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

Result<Authority::Approved> Authority::approve(const json::object& submitted) const {
  Request request;
  ENTOMB_TRY(read_request(submitted, request));
  if (!request.verb.empty() && !request.argv.empty())
    return make_error(ErrorCode::denied, "a request has a verb or an argv, not both");
  ENTOMB_TRY(may_run(request.verb));
  Request resolved = request;
  resolve_paths(resolved);
  if (to_json(resolved) != to_json(request))
    return make_error(ErrorCode::invalid_request, "a server takes only absolute host paths");
  request.principal = principal_;
  if (grants_ == nullptr) return Approved{std::move(request), HostAccess([](Use, const std::string&) { return true; })};

  for (const Control control : request.waive) {
    if (!grants_->waive.contains(control))
      return make_error(ErrorCode::denied, "{} may not waive {}", quote(principal_), name_of(control));
  }
  ENTOMB_TRY(check_network_grants(request, *grants_));
  if (!request.verb.empty()) {
    const Verb& verb = policy_->verbs.at(request.verb);
    ENTOMB_TRY(check_accepted(submitted, request, verb));
    json::object fields = submitted;
    merge_under(fields, verb.fields);
    request = {.principal = principal_};
    fields.erase("principal");
    ENTOMB_TRY(read_request(fields, request));
    ENTOMB_TRY(fill_parameters(verb, request));
  }
  ENTOMB_TRY(apply_ceilings(submitted, *grants_, request.limits));
  const bool with_credential = request.repo && add_remote_access(*request.repo, *policy_);
  HostAccess access = access_for(policy_, grants_, request, with_credential);
  return Approved{std::move(request), std::move(access)};
}

Result<> check_paths(const Request& request, const HostAccess& access) {
  std::vector<std::pair<Use, std::string>> paths;
  const auto add_source = [&](const Source& source) {
    if (const auto* host = std::get_if<HostPath>(&source)) paths.emplace_back(Use::input, host->path);
  };
  if (request.standard_input) add_source(*request.standard_input);
  for (const Input& input : request.inputs) add_source(input.source);
  for (const Mount& mount : request.mounts) paths.emplace_back(Use::mount, mount.from);
  for (const Mount& overlay : request.overlays) paths.emplace_back(Use::mount, overlay.from);
  if (!request.scratch.empty()) paths.emplace_back(Use::scratch, request.scratch);
  if (request.repo && !is_remote(request.repo->url)) paths.emplace_back(Use::repo, request.repo->url);
  if (request.repo && !request.repo->credential.empty()) paths.emplace_back(Use::credential, request.repo->credential);
  for (const auto& [use, path] : paths) {
    if (const auto opened = access.open(use, path, O_PATH); !opened && opened.error().is(ErrorCode::denied))
      return opened.error();
  }
  return success();
}

}  // namespace entomb
