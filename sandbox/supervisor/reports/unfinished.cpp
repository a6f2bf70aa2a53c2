#include "sandbox/supervisor/reports/unfinished.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

std::string describe_unfinished(const wire::Report& report) {
  using Cause = wire::Unfinished::Cause;
  const std::string_view path(report.failed_path.begin(), std::ranges::find(report.failed_path, '\0'));
  switch (report.unfinished.cause) {
    case Cause::open_file:
      return formatted("a background process was stopped while it had {} open for writing",
                       path.empty() ? "a file" : quote(path));
    case Cause::changing:
      return formatted("background processes were stopped while they were still changing {}",
                       path.empty() ? "files" : "files, such as " + quote(path));
    case Cause::unknown:
      break;
  }
  return "background processes were stopped, and Entomb cannot tell whether they were writing";
}

}  // namespace

Result<> UnfinishedTrees::check(size_t tree) const {
  const auto found = reports_.find(tree);
  if (found == reports_.end()) return success();
  return make_error(ErrorCode::save_failed, "{}", describe_unfinished(found->second))
      .with_fix("wait for such processes, or have them exit 0 on SIGTERM");
}

}  // namespace entomb
