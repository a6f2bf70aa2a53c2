#include "core/store/job_names.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

Error unknown_job(const std::string& name) {
  return make_error(ErrorCode::not_found, "there is no job {}", quote(name));
}

bool is_whole_id(std::string_view name) {
  return name.size() == 20 && name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// A whole id counts before a key, and a key before the start of an id. But one principal's key never counts before
// another's id, or it could draw what the operator means for that job.
Result<std::string> job_meant_by(const std::string& name, const std::vector<JobRecord>& candidates) {
  if (candidates.empty()) {
    if (name.size() >= JobQuery::shortest_prefix) return unknown_job(name);
    return unknown_job(name).with_fix(
        formatted("give a key, or at least {} characters of an id", JobQuery::shortest_prefix));
  }
  if (std::ranges::count(candidates, name, &JobRecord::id) > 0) return name;
  if (candidates.size() == 1) return candidates[0].id;
  const auto by_key = std::ranges::find(candidates, name, &JobRecord::key);
  const bool has_one_owner =
      std::ranges::count(candidates, candidates[0].principal, &JobRecord::principal) == std::ssize(candidates);
  if (by_key != candidates.end() && has_one_owner) return by_key->id;
  return make_error(ErrorCode::usage, "{} names several jobs, such as {} and {}", quote(name), candidates[0].id,
                    candidates[1].id)
      .with_fix(by_key == candidates.end() ? "give more of the id" : "give an id");
}

}  // namespace entomb
