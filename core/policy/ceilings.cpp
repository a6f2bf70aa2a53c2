#include "core/policy/ceilings.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/job/request_json.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

using Cores = std::vector<unsigned>;

template <class Amount>
bool is_under_ceiling(const Amount& value, const Amount& ceiling) {
  return value <= ceiling;
}

// No CPU limit, like no list of cores, is the most that can be had.
bool is_under_ceiling(const std::optional<Duration>& value, const std::optional<Duration>& ceiling) {
  return !ceiling || (value && *value <= *ceiling);
}
bool is_under_ceiling(const Cores& value, const Cores& ceiling) {
  return ceiling.empty() || (!value.empty() && std::ranges::includes(ceiling, value));
}
bool is_under_ceiling(OnOutputLimit value, OnOutputLimit ceiling) {
  return value == OnOutputLimit::kill || ceiling == OnOutputLimit::truncate;
}

std::string ceiling_text(uint64_t count) { return std::to_string(count); }
std::string ceiling_text(Size size) { return to_string(size); }
std::string ceiling_text(const std::optional<Duration>& time) { return to_string(time.value_or(Duration())); }
std::string ceiling_text(OnOutputLimit) { return "'kill'"; }
std::string ceiling_text(const Cores& cores) {
  std::vector<std::string> numbers(cores.size());
  std::ranges::transform(cores, numbers.begin(), [](unsigned core) { return std::to_string(core); });
  return "the cores " + join(numbers, ",");
}

}  // namespace

Result<> apply_ceilings(const json::object& submitted, const Grants& grants, Limits& limits) {
  Request highest;
  ENTOMB_TRY(read_request(json::object{{"limits", grants.max}}, highest));
  const Limits& max = highest.limits;
  const json::value* asked = submitted.if_contains("limits");
  Result<> outcome = success();
  const auto cap = [&]<class Value>(const char* name, Value& value, const Value& ceiling) {
    if (is_under_ceiling(value, ceiling)) return;
    if (asked != nullptr && asked->is_object() && asked->get_object().contains(name)) {
      outcome = make_error(ErrorCode::denied, "limits.{}: the policy allows at most {}", name, ceiling_text(ceiling));
    }
    if (grants.max.contains(name)) value = ceiling;
  };
  // This stops compiling when Limits gains a field, so that no limit can be left without its ceiling.
  auto& [wall, cpu, memory, pids, stack, workspace, files, output, on_output_limit, artifacts, artifact_files, grace,
         cores, connections, traffic] = limits;
  output = limits.kept_output();
  cap("wall", wall, max.wall);
  cap("cpu", cpu, max.cpu);
  cap("memory", memory, max.memory);
  cap("pids", pids, max.pids);
  cap("stack", stack, max.stack);
  cap("workspace", workspace, max.workspace);
  cap("files", files, max.files);
  cap("output", *output, max.kept_output());
  cap("on_output_limit", on_output_limit, max.on_output_limit);
  cap("artifacts", artifacts, max.artifacts);
  cap("artifact_files", artifact_files, max.artifact_files);
  cap("grace", grace, max.grace);
  cap("cores", cores, max.cores);
  cap("connections", connections, max.connections);
  cap("traffic", traffic, max.traffic);
  return outcome;
}

}  // namespace entomb
