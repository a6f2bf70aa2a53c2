#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/base/result.hpp"

namespace entomb {

// Where a process's cgroups are in the file system, from the text of its /proc/PID/cgroup and mountinfo.
struct CgroupTables {
  std::string membership;
  std::string mounts;

  // Whether v1 holds the controllers that limits need, as on legacy and hybrid hosts.
  [[nodiscard]] bool uses_v1() const;
  // The process's own group for a v1 controller, or for v2 if `controller` is empty.
  [[nodiscard]] std::optional<std::string> own_group(std::string_view controller) const;
  // The options with which the v1 hierarchy of this controller can be mounted again. Empty if there is none.
  [[nodiscard]] std::string mount_options(std::string_view controller) const;
};

// The cause and the fix, if this kernel command line turns the controller off. No mount or delegation brings it back.
std::optional<Error> turned_off_at_boot(std::string_view command_line, std::string_view controller);

}  // namespace entomb
