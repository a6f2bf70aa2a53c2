#include "ring/supervisor/steps/lists.hpp"

namespace entomb {

StepList::StepList(const Request& request, const Plan& plan) {
  const auto add_wanted = [&](std::span<const StepKind* const> list, size_t& count) {
    for (const StepKind* kind : list) {
      const std::optional<StepNeeds> own = kind->needs(request, plan);
      if (!own) continue;
      kinds.push_back(kind);
      ++count;
      needs.held_fds += own->held_fds;
      needs.passing_fds = std::max(needs.passing_fds, own->passing_fds);
      needs.output_bytes += own->output_bytes;
      needs.files |= own->files;
      needs.layers |= own->layers;
    }
  };
  add_wanted(steps::prepare, counts.prepare);
  add_wanted(steps::await, counts.await);
  add_wanted(steps::harvest, counts.harvest);
}

}  // namespace entomb
