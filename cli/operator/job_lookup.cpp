#include "cli/operator/job_lookup.hpp"

#include <algorithm>

#include "cli/option_flags.hpp"
#include "cli/server/client.hpp"
#include "core/store/job_names.hpp"
#include "core/store/quarantine.hpp"
#include "core/text/fields.hpp"

namespace entomb::cli {
namespace {

using Candidates = Result<std::vector<JobRecord>>;

// The caller's own keys come first. Only the server's own user is given the others.
Candidates candidates_on_server(const Arguments& arguments, const std::string& name) {
  ENTOMB_LET(const Session session, Session::open(arguments));
  ENTOMB_LET(json::value found, session.client->call("list", {{"name", name}}));
  const auto has_that_key = [&](const json::value& job) { return job.at("key") == json::value(name); };
  if (std::ranges::none_of(found.as_array(), has_that_key) && session.client->is_operator()) {
    ENTOMB_LET(found, session.client->call("list", {{"name", name}, {"all", true}}));
  }
  std::vector<JobRecord> jobs;
  std::optional<Error> ignored;
  for (const Field& listed : Field(found, ignored).items()) {
    JobRecord& job = jobs.emplace_back(JobRecord{.id = listed["id"].text()});
    listed["principal"].read(job.principal);
    listed["key"].read(job.key);
  }
  return jobs;
}

// Without a server, a job that has no key leaves files but no record.
Candidates candidates_in_folder(const Arguments& arguments, const std::string& name) {
  ENTOMB_LET(const StoreOptions options, store_options(arguments));
  const JobQuery query{.principal = arguments.last("--as"), .name = name, .newest = Records::rows_at_once};
  std::vector<JobRecord> jobs;
  if (Records::exist_in(options.state)) {
    ENTOMB_LET(Records records, Records::open(options.state));
    ENTOMB_LET(jobs, records.list(query));
  }
  ENTOMB_LET(const std::vector<Manifest> manifests, Quarantine(options).find_by_prefix(name));
  for (const Manifest& manifest : manifests) {
    const JobRecord job{.id = manifest.job, .principal = manifest.principal};
    if (query.matches(job) && std::ranges::count(jobs, job.id, &JobRecord::id) == 0) jobs.push_back(job);
  }
  return jobs;
}

}  // namespace

Result<std::string> id_of_job(const Arguments& arguments, const std::string& name) {
  if (name.empty()) return name;
  const Candidates jobs =
      uses_server(arguments) ? candidates_on_server(arguments, name) : candidates_in_folder(arguments, name);
  // Discarding by id must work even where the records cannot be opened, as on a full disk.
  if (!jobs) return is_whole_id(name) ? Result<std::string>(name) : jobs.error();
  return jobs.value().empty() ? name : job_meant_by(name, jobs.value());
}

}  // namespace entomb::cli
