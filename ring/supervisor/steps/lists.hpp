#pragma once

#include "ring/supervisor/steps/step.hpp"

namespace entomb {

// Each is defined in the file of its name, in prepare/ or harvest/.
namespace steps {
extern const StepKind check_host, start_partner, check_out, pull_image, find_sources, watch_disk, warm_up, watch_caches,
    join_group, build, open_proxy;
extern const StepKind weigh_disk, drain_network, await_partner, diff, collect, hand_over, save_image, publish_caches,
    release_files;

inline constexpr std::array prepare{&check_host, &start_partner, &check_out,  &pull_image, &find_sources, &watch_disk,
                                    &warm_up,    &watch_caches,  &join_group, &build,      &open_proxy};
inline constexpr std::array await{&weigh_disk, &drain_network, &await_partner};
// Publishing removes what an image or a cache was before, and with that a part of the job's files. So it comes after
// all that reads them.
inline constexpr std::array harvest{&diff, &collect, &hand_over, &save_image, &publish_caches, &release_files};
}  // namespace steps

// The steps of one sandbox, in their order.
struct StepList {
  StepList(const Request& request, const Plan& plan);

  std::vector<const StepKind*> kinds;
  SandboxLifecycle::Steps counts;
  StepNeeds needs;  // Of all together.
};

}  // namespace entomb
