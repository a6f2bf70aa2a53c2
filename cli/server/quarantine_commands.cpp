#include "cli/commands.hpp"
#include "cli/operator/job_lookup.hpp"
#include "cli/option_flags.hpp"
#include "cli/server/client.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/job/result_json.hpp"
#include "core/store/adopt.hpp"
#include "core/store/job_state.hpp"
#include "core/store/records.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {

namespace {

// Both return how many files there were.
Result<size_t> adopt_from_server(const Arguments& arguments, const Destination& to) {
  ENTOMB_LET(const Session session, Session::open(arguments));
  ENTOMB_LET(const json::value job, session.client->call("observe", {{"job", arguments.operands[0]}}));
  if (cell(job, "state") != name_of(JobState::done))
    return make_error(ErrorCode::not_found, "the job is {}, and has no files", cell(job, "state"));
  ENTOMB_LET(JobResult result, read_result(job));
  if (result.artifacts.empty()) return make_error(ErrorCode::not_found, "the job collected no files");
  ENTOMB_TRY(session.client->adopt(result, to, {{"job", result.id}}));
  return result.artifacts.size();
}

Result<size_t> adopt_from_store(const Arguments& arguments, const Destination& to) {
  ENTOMB_LET(const StoreOptions options, store_options(arguments));
  Quarantine store(options);
  ENTOMB_LET(const std::string id, id_of_job(arguments, arguments.operands[0]));
  ENTOMB_LET(const Manifest manifest, adopt(store, id, arguments.last("--as"), to));
  ENTOMB_TRY(record_settlement(options.state, manifest.principal, manifest.job, ArtifactState::adopted));
  return manifest.artifacts.size();
}

}  // namespace

Result<int> adopt_command(const Arguments& arguments) {
  const auto folder = arguments.last("--to");
  if (!folder) return make_error(ErrorCode::usage, "adopt needs --to DIR");
  const Destination to{*folder, arguments.has("--overwrite")};
  ENTOMB_LET(const size_t count,
             uses_server(arguments) ? adopt_from_server(arguments, to) : adopt_from_store(arguments, to));
  ENTOMB_TRY(print(formatted("adopted {} into {}\n", counted(count, "file"), quote(*folder))));
  return 0;
}

Result<int> discard_command(const Arguments& arguments) {
  if (uses_server(arguments)) {
    ENTOMB_LET(const Session session, Session::open(arguments));
    for (const std::string& job : arguments.operands) ENTOMB_TRY(session.client->call("discard", {{"job", job}}));
    return 0;
  }
  ENTOMB_LET(const StoreOptions options, store_options(arguments));
  Quarantine store(options);
  Result<> recorded = success();
  for (const std::string& name : arguments.operands) {
    ENTOMB_LET(const std::string job, id_of_job(arguments, name));
    ENTOMB_LET(const Manifest manifest, store.find(job, arguments.last("--as")));
    ENTOMB_TRY(store.discard(job));
    // Discarding is how to make room on a full disk, so it goes on.
    if (auto noted = record_settlement(options.state, manifest.principal, job, ArtifactState::discarded); !noted)
      recorded = noted;
  }
  ENTOMB_TRY(store.expire());
  ENTOMB_TRY(recorded);
  return 0;
}

Result<int> artifacts_command(const Arguments& arguments) {
  ENTOMB_LET(const StoreOptions options, store_options(arguments));
  ENTOMB_LET(const auto manifests, Quarantine(options).list());
  std::vector<Row> rows{{"JOB", "STATE", "BYTES", "EXPIRES (UTC)", "PATH"}};
  std::string lines;
  for (const Manifest& manifest : manifests) {
    lines += json_line(json::object{{"job", manifest.job},
                                    {"principal", manifest.principal},
                                    {"request_digest", manifest.request_digest},
                                    {"commit", manifest.commit},
                                    {"expires_ns", manifest.expires_ns},
                                    {"artifacts", to_json(manifest.artifacts)}});
    for (const Artifact& artifact : manifest.artifacts) {
      rows.push_back({manifest.job, std::string(artifact_state_names[static_cast<size_t>(artifact.state)]),
                      std::to_string(artifact.size), time_text(manifest.expires_ns), artifact.path});
    }
  }
  ENTOMB_TRY(print(arguments.has("--json") ? lines : table(std::move(rows))));
  return 0;
}

}  // namespace entomb::cli
