#include "sandbox/supervisor/cgroups/memory_gauge.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/units.hpp"

namespace entomb {
namespace {

// The usage is exact. The other figures are from memory.stat, and can be two seconds old.
struct MemoryFigures {
  uint64_t usage = 0;
  uint64_t cached = 0;
  uint64_t tmpfs = 0;
  uint64_t kernel = 0;
};

Result<MemoryFigures> read_figures(const Fd& folder, const std::string& group, bool unified) {
  const auto text_of = [&](const char* file) { return read_file(group + "/" + file, 65536, folder.get()); };
  ENTOMB_LET(const std::string usage, text_of(unified ? "memory.current" : "memory.usage_in_bytes"));
  ENTOMB_LET(std::string lines, text_of("memory.stat"));
  lines.insert(0, "\n");
  // On v1 only the figures that begin with "total_" cover the groups beneath.
  const auto figure = [&](const char* name) -> uint64_t {
    const std::string label = formatted("\n{}{} ", unified ? "" : "total_", name);
    const size_t at = lines.find(label);
    return at == std::string::npos ? 0 : std::strtoull(&lines[at + label.size()], nullptr, 10);
  };
  // Shared memory counts as tmpfs, but what processes have mapped usually goes with them.
  const uint64_t shared = std::min(figure("shmem"), figure(unified ? "file_mapped" : "mapped_file"));
  ENTOMB_LET(const std::string kernel_on_v1, unified ? std::string() : text_of("memory.kmem.usage_in_bytes"));
  return MemoryFigures{.usage = std::strtoull(usage.c_str(), nullptr, 10),
                       .cached = figure("active_file") + figure("inactive_file"),
                       .tmpfs = figure("shmem") - shared,
                       .kernel = unified ? figure("kernel") : std::strtoull(kernel_on_v1.c_str(), nullptr, 10)};
}

// What the figures do not explain yet counts as processes, so that no sandbox is lost for a hog that grows fast.
MemoryUse divide_usage(const MemoryFigures& figures) {
  uint64_t rest = figures.usage - std::min(figures.cached, figures.usage);
  const uint64_t kernel = std::min(figures.kernel, rest);
  rest -= kernel;
  const uint64_t tmpfs = std::min(figures.tmpfs, rest);
  return {.processes = rest - tmpfs, .tmpfs = tmpfs, .kernel = kernel};
}

}  // namespace

Result<MemoryUse> MemoryGauge::whole() const {
  ENTOMB_LET(const MemoryFigures figures, read_figures(folder_, ".", unified_));
  return divide_usage(figures);
}

Result<MemorySurvey> MemoryGauge::survey() const {
  ENTOMB_LET(const Fd listing, open_at(folder_.get(), ".", O_RDONLY | O_DIRECTORY));
  ENTOMB_LET(const auto names, list_folder(listing.get()));
  MemorySurvey survey;
  MemoryFigures sum;
  for (const std::string& name : names) {
    const auto number = parse_count(name);
    if (!number) continue;
    const auto figures = read_figures(folder_, name, unified_);
    if (!figures) continue;  // It has been removed since it was listed.
    survey.groups[number.value()] = divide_usage(figures.value());
    sum.cached += figures.value().cached;
    sum.kernel += figures.value().kernel;
    sum.tmpfs += figures.value().tmpfs;
  }
  // The whole is read last, so that it leaves out what was freed meanwhile. Its figures can lag behind its groups'.
  ENTOMB_LET(const MemoryFigures whole, read_figures(folder_, ".", unified_));
  survey.whole = divide_usage({.usage = whole.usage,
                               .cached = std::max(whole.cached, sum.cached),
                               .tmpfs = std::max(whole.tmpfs, sum.tmpfs),
                               .kernel = std::max(whole.kernel, sum.kernel)});
  return survey;
}

// v2 is asked for more than any group holds, so it fails once it has dropped all that it can.
void MemoryGauge::drop_kernel_caches() const {
  const char* const name = unified_ ? "memory.reclaim" : "memory.force_empty";
  if (const auto file = open_at(folder_.get(), name, O_WRONLY)) (void)write_all(file.value().get(), "1024T", name);
  // The kernel frees names and inodes only after an RCU grace period, and has no call that waits for that.
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

}  // namespace entomb
