#include <boost/json/value_from.hpp>

#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/policy/ceilings.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

json::array verbs_of(const Grants& grants, const Policy& policy) {
  json::array names;
  for (const auto& [name, verb] : policy.verbs) {
    if (matches_any(grants.verbs, name)) names.emplace_back(name);
  }
  return names;
}

json::object limits_of(const Grants& grants) {
  json::object limits;
  for (const RequestField& field : request_fields()) {
    if (!field.is_limit()) continue;
    const RequestKind kind = field.belongs_to(RequestKind::job) ? RequestKind::job : RequestKind::sandbox;
    limits[field.name()] = field.member.text(ceilings_of(grants, kind));
  }
  return limits;
}

// Under the policy's own names, with the defaults filled in and the paths as the server resolves them.
json::object grants_as_json(const Grants& grants, const Policy& policy) {
  std::vector<std::string> images = grants.images;
  images.insert(images.end(), grants.image_paths.begin(), grants.image_paths.end());
  const auto share = [](std::optional<Size> size) { return size ? to_string(*size) : "half of the store"; };
  return {{"uid", grants.uid ? json::value(*grants.uid) : json::value()},
          {"acts_for", json::value_from(grants.acts_for)},
          {"argv", grants.argv},
          {"verbs", verbs_of(grants, policy)},
          {"repos", json::value_from(grants.repos)},
          {"inputs", json::value_from(grants.inputs)},
          {"mounts", json::value_from(grants.mounts)},
          {"scratch", json::value_from(grants.scratch)},
          {"network", json::value_from(grants.network)},
          {"groups", json::value_from(grants.groups)},
          {"volumes", json::value_from(grants.volumes)},
          {"images", json::value_from(images)},
          {"root", grants.root},
          {"save", json::value_from(grants.save)},
          {"caches", json::value_from(grants.caches)},
          {"share_caches", json::value_from(grants.share_caches)},
          {"warm", json::value_from(grants.warm)},
          {"partner", grants.partner},
          {"waive", json::value_from(grants.waive)},
          {"audit", grants.audit},
          {"max_jobs", grants.max_jobs == Grants().max_jobs ? json::value("no limit") : json::value(grants.max_jobs)},
          {"max_queued", grants.max_queued},
          {"max_open", grants.max_open},
          {"max_stored", share(grants.max_stored)},
          {"max_images", grants.max_images ? share(grants.max_images) : "half of the store"},
          {"max_events", grants.max_events},
          {"max_git", json::object{{"wall", to_string(grants.git.wall)},
                                   {"memory", to_string(grants.git.memory)},
                                   {"pids", grants.git.pids}}},
          {"max", limits_of(grants)}};
}

std::string in_words(const json::value& value) {
  if (value.is_bool()) return value.get_bool() ? "yes" : "no";
  if (value.is_string()) return std::string(value.get_string());
  if (!value.is_array()) return value.is_null() ? "" : json_text(value);
  std::vector<std::string> items;
  for (const json::value& item : value.get_array()) items.push_back(in_words(item));
  return join(items, ", ");
}

std::string principals_table(const json::object& principals) {
  std::vector<Row> rows{{"PRINCIPAL", "UID", "ACTS FOR", "OWN ARGV", "VERBS"}};
  for (const auto& [name, grants] : principals) {
    Row& row = rows.emplace_back(Row{name});
    for (const char* grant : {"uid", "acts_for", "argv", "verbs"}) row.push_back(in_words(grants.at(grant)));
  }
  return table(std::move(rows));
}

}  // namespace

Result<int> policy_check_command(const Arguments& arguments) {
  ENTOMB_LET(const Policy policy, load_policy(arguments.operands[0]));
  if (const auto principal = arguments.last("--as")) {
    const Grants* grants = policy.grants_of(*principal);
    if (grants == nullptr) {
      say(formatted("the policy grants {} nothing", quote(*principal)));
      return 1;
    }
    const json::object described = grants_as_json(*grants, policy);
    ENTOMB_TRY(print(arguments.has("--json") ? json_line(described) : table_of_members("GRANT", described, in_words)));
    return 0;
  }
  json::object principals;
  for (const auto& [name, grants] : policy.principals) principals[name] = grants_as_json(grants, policy);
  ENTOMB_TRY(print(arguments.has("--json") ? json_line(principals) : principals_table(principals)));
  return 0;
}

}  // namespace entomb::cli
