#pragma once

#include <vector>

#include "core/job/need.hpp"
#include "core/job/request.hpp"

namespace entomb {

using PathVisitor = std::function<void(HostAccess::Use, std::string& path)>;

// A row's answer to what a principal needs in order to give the field. There is no default answer.
struct FieldNeeds {
  // Is called only if the field does not have its default. It fails on a value that is too malformed to judge.
  using ListGrants = Result<std::vector<Need>> (*)(const Request&);
  using VisitPaths = void (*)(Request&, const PathVisitor&);

  enum class Ceiling {
    none,
    whole_sandbox,  // A reload that lowers the ceiling below an open sandbox's limit ends the use of that sandbox.
    each_command,   // Such a reload only lowers the limit of later commands.
  };

  // What a verb sets needs no grant, so a command of another verb must not find it in an open sandbox.
  enum class AmongVerbs { must_match, may_differ };

  constexpr FieldNeeds(ListGrants list_grants, VisitPaths visit_paths, Ceiling ceiling, AmongVerbs among_verbs)
      : list_grants(list_grants), visit_paths(visit_paths), ceiling(ceiling), among_verbs(among_verbs) {}

  ListGrants list_grants;  // Null if it needs none, apart from those of its paths.
  VisitPaths visit_paths;  // Null if it names no host path. Each path needs the grant of its use.
  Ceiling ceiling;
  AmongVerbs among_verbs;
};

// The answers that rows give.
namespace field_needs {

using Ceiling = FieldNeeds::Ceiling;
using AmongVerbs = FieldNeeds::AmongVerbs;

// The field has effects only inside the sandbox, or on its records.
constexpr FieldNeeds no_grant{nullptr, nullptr, Ceiling::none, AmongVerbs::may_differ};
// The same, but a verb may keep a secret in it.
constexpr FieldNeeds verbs_secret{nullptr, nullptr, Ceiling::none, AmongVerbs::must_match};
// A limit, which the policy's `max` bounds.
constexpr FieldNeeds ceiling{nullptr, nullptr, Ceiling::whole_sandbox, AmongVerbs::may_differ};
constexpr FieldNeeds command_ceiling{nullptr, nullptr, Ceiling::each_command, AmongVerbs::may_differ};

constexpr FieldNeeds needs(FieldNeeds::ListGrants grants, FieldNeeds::VisitPaths paths = nullptr) {
  return {grants, paths, Ceiling::none, AmongVerbs::must_match};
}
constexpr FieldNeeds needs(FieldNeeds::VisitPaths paths) { return needs(nullptr, paths); }
// For a grant that is used up before the sandbox is built, so that no command can borrow it.
constexpr FieldNeeds needs_at_first(FieldNeeds::ListGrants grants) {
  return {grants, nullptr, Ceiling::none, AmongVerbs::may_differ};
}

Result<std::vector<Need>> own_argv(const Request& request);
Result<std::vector<Need>> named_verb(const Request& request);
Result<std::vector<Need>> remote_repo(const Request& request);
Result<std::vector<Need>> whole_repo_host(const Request& request);
Result<std::vector<Need>> repo_addresses(const Request& request);
Result<std::vector<Need>> named_group(const Request& request);
Result<std::vector<Need>> each_rule(const Request& request);
Result<std::vector<Need>> each_waiver(const Request& request);
Result<std::vector<Need>> each_module(const Request& request);
Result<std::vector<Need>> named_image(const Request& request);
Result<std::vector<Need>> registry_addresses(const Request& request);
Result<std::vector<Need>> root_user(const Request& request);
Result<std::vector<Need>> saved_name(const Request& request);
Result<std::vector<Need>> each_cache(const Request& request);
Result<std::vector<Need>> each_volume(const Request& request);
Result<std::vector<Need>> a_partner(const Request& request);

void stdin_path(Request& request, const PathVisitor& visit);
void input_paths(Request& request, const PathVisitor& visit);
void mount_paths(Request& request, const PathVisitor& visit);
void overlay_paths(Request& request, const PathVisitor& visit);
void preload_paths(Request& request, const PathVisitor& visit);
void scratch_path(Request& request, const PathVisitor& visit);
void repo_path(Request& request, const PathVisitor& visit);
void repo_credential_path(Request& request, const PathVisitor& visit);
void image_path(Request& request, const PathVisitor& visit);
void image_credential_path(Request& request, const PathVisitor& visit);

}  // namespace field_needs
}  // namespace entomb
