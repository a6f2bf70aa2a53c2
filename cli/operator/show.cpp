#include "cli/commands.hpp"
#include "cli/operator/record_source.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/server/job_book.hpp"

namespace entomb::cli {
namespace {

// A whole id counts before a key, and a key before the start of an id.
Result<std::string> only_id(const std::string& name, const json::array& jobs) {
  std::vector<std::string> by_key;
  std::vector<std::string> by_prefix;
  for (const json::value& job : jobs) {
    const std::string id = cell(job, "id");
    if (id == name) return id;
    (job.at("key") == json::value(name) ? by_key : by_prefix).push_back(id);
  }
  std::vector<std::string>& ids = by_key.empty() ? by_prefix : by_key;
  if (ids.size() == 1) return ids[0];
  if (ids.empty()) {
    const Error error = unknown_job(name);
    if (name.size() >= JobQuery::shortest_prefix) return error;
    return error.with_fix(formatted("give a key, or at least {} characters of an id", JobQuery::shortest_prefix));
  }
  ids.resize(2);
  return make_error(ErrorCode::usage, "{} names several jobs, such as {}", quote(name), join(ids, " and "))
      .with_fix(by_key.empty() ? "give more of the id" : "give an id, or the principal with --as");
}

}  // namespace

Result<int> show_command(const Arguments& arguments) {
  const JobQuery query{.name = arguments.operands[0], .newest = Records::rows_at_once};
  if (query.name.empty()) return unknown_job(query.name);
  ENTOMB_LET(const auto source, RecordSource::open(arguments));
  // The caller's own jobs come first. Only the server's own user is given the others.
  auto jobs = source->jobs(query, false);
  bool all = false;
  if (!jobs || jobs.value().empty()) {
    auto everyones = source->jobs(query, true);
    all = static_cast<bool>(everyones);
    if (all) jobs = std::move(everyones);
  }
  if (!jobs) return jobs.error();
  ENTOMB_LET(const std::string id, only_id(query.name, jobs.value()));
  ENTOMB_LET(const json::value job, source->observe(id, all));
  ENTOMB_TRY(print(json_line(job)));
  return 0;
}

}  // namespace entomb::cli
