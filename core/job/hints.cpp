#include "core/job/hints.hpp"

#include <algorithm>

#include "core/base/format.hpp"

namespace entomb {
namespace {

// The words lack their first letter, since Go writes such messages in lower case.
bool complains_of(const JobResult& result, std::string_view words) {
  constexpr size_t searched = size_t{64} << 10;
  return std::ranges::any_of(
      std::array<std::string_view, 2>{result.out.kept, result.err.kept}, [&](std::string_view output) {
        return output.find(words, output.size() - std::min(output.size(), searched)) != std::string_view::npos;
      });
}

}  // namespace

void hint_at_full_workspace(const Request& request, JobResult& result) {
  if (result.succeeded() || request.is_on_disk() || result.hit("workspace") || result.hit("files")) return;
  if (!complains_of(result, "o space left on device")) return;
  result.warnings.push_back(formatted(
      "the job's output says that there was no space left; it may write {} (--workspace) and {} files (--files)",
      to_string(request.limits.workspace), request.limits.files));
}

void hint_at_lack_of_ids(const std::string& lack, JobResult& result) {
  if (lack.empty() || result.verdict != Verdict::exited) return;
  if (result.exit_code != 0 || complains_of(result, "nvalid argument") ||
      complains_of(result, "peration not permitted"))
    result.warnings.push_back("a change to another user or owner fails here: " + lack);
}

}  // namespace entomb
