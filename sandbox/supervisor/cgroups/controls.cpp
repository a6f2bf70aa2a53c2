#include "sandbox/supervisor/cgroups/controls.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

Result<> settle_controls(const Request& request, const MissingControls& missing, JobResult& result) {
  std::vector<std::string> enforced;
  std::vector<std::string> waived;
  std::vector<std::string> lacking;
  std::optional<Error> first;
  for (const Control control :
       {Control::memory, Control::pids, Control::cpu, Control::cpus, Control::workspace, Control::files}) {
    if (control == Control::cpu && !request.limits.cpu) continue;
    if (control == Control::cpus && !request.limits.cpus) continue;
    if (control == Control::workspace && request.limits.disk != Size()) {
      enforced.emplace_back("disk");
      continue;
    }
    const auto found = missing.find(control);
    auto& list = found == missing.end() ? enforced : request.waive.contains(control) ? waived : lacking;
    list.emplace_back(name_of(control));
    if (&list == &lacking && !first) first = found->second;
  }
  if (first) {
    return make_error(ErrorCode::control_unavailable, "cannot enforce the {} limit{}: {}", join(lacking, " and "),
                      lacking.size() > 1 ? "s" : "", first->cause())
        .with_fix(formatted("{}. To run without, pass --waive {}", first->fix, join(lacking, ",")));
  }
  result.enforced = std::move(enforced);
  result.waived = std::move(waived);
  return success();
}

}  // namespace entomb
