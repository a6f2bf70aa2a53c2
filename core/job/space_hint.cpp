#include "core/job/space_hint.hpp"

#include <algorithm>

#include "core/base/format.hpp"

namespace entomb {
namespace {

// Go writes the message in lower case.
bool complains_of_space(std::string_view output) {
  constexpr size_t searched = size_t{64} << 10;
  output.remove_prefix(output.size() - std::min(output.size(), searched));
  return output.find("o space left on device") != std::string_view::npos;
}

}  // namespace

void hint_at_full_workspace(const Request& request, JobResult& result) {
  if (result.succeeded() || !request.scratch.empty() || result.hit("workspace") || result.hit("files")) return;
  if (!complains_of_space(result.err.kept) && !complains_of_space(result.out.kept)) return;
  result.warnings.push_back(formatted(
      "the job's output says that there was no space left; it may write {} (--workspace) and {} files (--files)",
      to_string(request.limits.workspace), request.limits.files));
}

}  // namespace entomb
