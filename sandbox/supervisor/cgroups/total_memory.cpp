#include "sandbox/supervisor/cgroups/total_memory.hpp"

#include <algorithm>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/system/cgroup_removal.hpp"

namespace entomb {
namespace {

// Nothing for "max", or for the huge number that stands for it on v1.
std::optional<Size> limit_in(std::string_view text) {
  const auto size = parse_size(text);
  return size ? std::optional(size.value()) : std::nullopt;
}

// This figure also covers groups that a container cannot see.
Result<std::optional<Size>> enclosing_limit_v1(const Fd& folder) {
  constexpr std::string_view label = "hierarchical_memory_limit ";
  ENTOMB_LET(const std::string figures, read_file("memory.stat", 65536, folder.get()));
  const size_t at = figures.find(label);
  if (at == std::string::npos) return std::optional<Size>();
  return limit_in(figures.substr(at + label.size(), figures.find('\n', at) - at - label.size()));
}

// The walk ends at the first folder without the file, which is the root or lies outside the cgroups.
std::optional<Size> enclosing_limit_v2(const Fd& folder) {
  std::optional<Size> lowest;
  for (Fd group = cgroup_above(folder.get());; group = cgroup_above(group.get())) {
    const auto text = read_file("memory.max", 64, group.get());
    if (!text) return lowest;
    if (const auto limit = limit_in(text.value())) lowest = std::min(*limit, lowest.value_or(*limit));
  }
}

Size less_reserve(Size enclosing) {
  const uint64_t reserve = std::max(enclosing.bytes / 8, mebibytes(32).bytes);
  return {enclosing.bytes - std::min(reserve, enclosing.bytes / 2)};
}

Result<> write_setting(const Fd& folder, const std::string& name, std::string_view value) {
  ENTOMB_LET(const Fd file, open_at(folder.get(), name, O_WRONLY));
  return write_all(file.get(), value, name);
}

std::string describe_shortage(const MemoryBound& bound) {
  std::vector<std::string> causes;
  if (bound.total)
    causes.push_back(formatted("all jobs together may use {} (--total-memory)", to_string(*bound.total)));
  if (bound.enclosing) causes.push_back(formatted("Entomb's own cgroup is limited to {}", to_string(*bound.enclosing)));
  if (causes.empty()) causes.emplace_back("the host, or a cgroup around Entomb, had none left");
  return join(causes, ", and ");
}

}  // namespace

Result<MemoryBound> limit_total_memory(const Fd& folder, const wire::Hierarchies& hierarchies,
                                       std::optional<Size> wanted) {
  MemoryBound bound{wanted};
  ENTOMB_LET(bound.enclosing, hierarchies.unified ? enclosing_limit_v2(folder) : enclosing_limit_v1(folder));
  if (!wanted && bound.enclosing) bound.total = less_reserve(*bound.enclosing);
  // A v1 group inherits a disabled OOM killer, and jobs would then hang at their limits.
  if (!hierarchies.unified) ENTOMB_TRY(write_setting(folder, "memory.oom_control", "0"));
  if (!bound.total) return bound;

  ENTOMB_LET(Fd jobs, open_at(folder.get(), hierarchies.unified ? wire::v2_jobs_folder : ".", O_PATH | O_DIRECTORY));
  bound.gauge = std::make_shared<const MemoryGauge>(std::move(jobs), hierarchies.unified);
  const std::string bytes = std::to_string(bound.total->bytes);
  if (hierarchies.unified) {
    ENTOMB_TRY(write_setting(folder, formatted("{}/memory.max", wire::v2_jobs_folder), bytes));
    return bound;
  }
  ENTOMB_TRY(write_setting(folder, "memory.limit_in_bytes", bytes));
  if (hierarchies.limit_swap) ENTOMB_TRY(write_setting(folder, "memory.memsw.limit_in_bytes", bytes));
  return bound;
}

Error explain_starvation(const MemoryBound& bound) {
  return make_error(
      ErrorCode::out_of_memory,
      "the job was killed for memory while within its own limit: {}; allow more, or run fewer jobs at once",
      describe_shortage(bound));
}

Error explain_eviction(const MemoryBound& bound, Size files) {
  return make_error(
      ErrorCode::out_of_memory,
      "memory was running out, and its files held the most ({}): {}; allow more, or keep fewer sandboxes open",
      to_string(kibibytes(files.bytes >> 10)), describe_shortage(bound));
}

}  // namespace entomb
