#include "ring/build/step_keys.hpp"

#include <boost/json/value_from.hpp>

#include "core/base/digest.hpp"
#include "sandbox/image/build_jobs.hpp"

namespace entomb {
namespace {

// A command that shrugs off a failed download gives other files with other rules, so those count too.
json::object inputs_of_run(const dockerfile::Run& run, const Request& steps) {
  dockerfile::Variables env = run.env;
  std::erase_if(env, [&](const auto& variable) { return run.undeclared.contains(variable.first); });
  json::array mounts;
  for (const auto& mount : run.mounts) mounts.push_back(json::array{"tree", mount.path, mount.to, mount.is_writable});
  for (const Cache& cache : run.caches) mounts.push_back(json::array{"cache", cache.name, cache.to, cache.read_only});
  for (const auto& [uid, gid, mode] : run.cache_owners) mounts.push_back(json::array{"owner", uid, gid, mode});
  for (const auto& [id, to, variable, mode, uid, gid] : run.secrets)
    mounts.push_back(json::array{"secret", id, to, variable, mode, uid, gid});
  const std::set<std::string> rules(steps.network.allow.begin(), steps.network.allow.end());
  return {{"argv", json::value_from(run.argv)},
          {"env", json::value_from(env)},
          {"cwd", run.cwd},
          {"user", run.user},
          {"mounts", std::move(mounts)},
          {"network", run.has_network ? json::value_from(rules) : json::array()},
          {"no_variables", steps.network.no_variables}};
}

}  // namespace

std::string key_of_step(const dockerfile::Step& step, const std::vector<HeldTree>& trees, const Request& steps,
                        const std::string& sources) {
  const auto* const run = std::get_if<dockerfile::Run>(&step.action);
  json::object inputs = run != nullptr ? inputs_of_run(*run, steps) : to_json(std::get<dockerfile::Copy>(step.action));
  json::array keys;
  for (const dockerfile::StepNumber number : step.inputs()) keys.emplace_back(trees[number]->layers.back().key);
  inputs["trees"] = std::move(keys);
  inputs["has_base"] = step.base.has_value();
  inputs["read"] = sources;
  inputs["pretends"] = steps.waive.contains(Control::users);
  return digest_of(json_text(inputs)).substr(7);
}

}  // namespace entomb
