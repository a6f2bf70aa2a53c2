#include "sandbox/supervisor/cgroups/memory_gauge.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/units.hpp"

namespace entomb {

Result<MemoryUse> MemoryGauge::read(const std::string& group) const {
  const auto text_of = [&](const char* file) { return read_file(group + "/" + file, 65536, folder_.get()); };
  ENTOMB_LET(const std::string usage, text_of(unified_ ? "memory.current" : "memory.usage_in_bytes"));
  ENTOMB_LET(std::string figures, text_of("memory.stat"));
  figures.insert(0, "\n");
  // On v1 only the figures that begin with "total_" cover the groups beneath.
  const auto figure = [&](const char* name) -> uint64_t {
    const std::string label = formatted("\n{}{} ", unified_ ? "" : "total_", name);
    const size_t at = figures.find(label);
    return at == std::string::npos ? 0 : std::strtoull(&figures[at + label.size()], nullptr, 10);
  };
  MemoryUse use{.processes = figure(unified_ ? "anon" : "rss"), .tmpfs = figure("shmem")};
  const uint64_t listed = use.all() + figure("active_file") + figure("inactive_file");
  use.kernel = std::max<uint64_t>(std::strtoull(usage.c_str(), nullptr, 10), listed) - listed;
  return use;
}

Result<std::map<uint64_t, MemoryUse>> MemoryGauge::by_group() const {
  ENTOMB_LET(const Fd listing, open_at(folder_.get(), ".", O_RDONLY | O_DIRECTORY));
  ENTOMB_LET(const auto names, list_folder(listing.get()));
  std::map<uint64_t, MemoryUse> groups;
  for (const std::string& name : names) {
    const auto number = parse_count(name);
    if (!number) continue;
    // A group may have been removed since it was listed.
    if (const auto use = read(name)) groups[number.value()] = use.value();
  }
  return groups;
}

// v2 is asked for more than any group holds, so it fails once it has dropped all that it can.
void MemoryGauge::drop_kernel_caches() const {
  const char* const name = unified_ ? "memory.reclaim" : "memory.force_empty";
  if (const auto file = open_at(folder_.get(), name, O_WRONLY)) (void)write_all(file.value().get(), "1024T", name);
  // The kernel frees names and inodes only after an RCU grace period, and has no call that waits for that.
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

}  // namespace entomb
