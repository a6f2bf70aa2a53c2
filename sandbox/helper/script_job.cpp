#include "sandbox/helper/script_job.hpp"

namespace entomb {
namespace {

constexpr const char* common_script =
#include "helper_script.inc"
    ;

}  // namespace

HelperJob script_job(const Request& parent, const HelperLimits& limits, std::string_view script,
                     std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"bash", "-c", std::string(common_script).append(script)});
  return helper_for(parent, limits, std::move(arguments));
}

HelperJob helper_for(const Request& parent, const HelperLimits& limits, std::vector<std::string> argv) {
  return {{.argv = std::move(argv),
           .limits = {.wall = limits.wall,
                      .memory = limits.memory,
                      .pids = limits.pids,
                      .output = mebibytes(16),
                      .grace = {},
                      .cores = limits.cores,
                      .cpus = limits.cpus},
           .waive = parent.waive,
           .principal = parent.principal}};
}

}  // namespace entomb
