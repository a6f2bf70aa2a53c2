#include "cli/operator/record_source.hpp"

#include "cli/option_flags.hpp"
#include "cli/server/client.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/server/job_book.hpp"
#include "ring/server/protocol.hpp"

namespace entomb::cli {
namespace {

class ServerRecords final : public RecordSource {
 public:
  explicit ServerRecords(Session session) : session_(std::move(session)) {}

  Result<json::array> jobs(const JobQuery& query, bool all) override {
    return listing("list", {{"limit", query.newest}, {"before", query.before}, {"name", query.name}, {"all", all}});
  }

  Result<json::value> observe(const std::string& name) override {
    return session_.client->call("observe", {{"job", name}});
  }

  Result<json::array> activity(const std::string& id) override {
    return listing("activity", {{"id", id}, {"all", session_.client->is_operator()}});
  }

  Result<json::array> events(const AuditFilter& filter) override {
    json::object params{
        {"job", filter.job}, {"since_ns", filter.since_ns}, {"until_ns", filter.until_ns}, {"after", filter.after}};
    if (filter.principal) params["principal"] = *filter.principal;
    return listing("audit", std::move(params));
  }

 private:
  Result<json::array> listing(std::string_view method, json::object params) const {
    ENTOMB_LET(json::value answer, session_.client->call(method, std::move(params)));
    return std::move(answer.as_array());
  }

  Session session_;
};

// Whoever can read the folder can read all of it, so `--as` only narrows what is shown.
class StoredRecords final : public RecordSource {
 public:
  StoredRecords(Records records, std::optional<std::string> as) : records_(std::move(records)), as_(std::move(as)) {}

  Result<json::array> jobs(const JobQuery& query, bool) override {
    JobQuery rest = query;
    rest.principal = as_;
    json::array summaries;
    for (bool more = true; more;) {
      ENTOMB_LET(const auto page, records_.list(rest));
      for (const JobRecord& job : page) {
        summaries.push_back(as_listed(as_known(job)));
        rest.after = job.number;
        --rest.newest;
      }
      more = std::ssize(page) == Records::rows_at_once;
    }
    return summaries;
  }

  Result<json::value> observe(const std::string& name) override {
    if (name.empty()) return unknown_job(name);
    ENTOMB_LET(const auto named, records_.list({.principal = as_, .name = name, .newest = Records::rows_at_once}));
    ENTOMB_LET(const std::string id, job_meant_by(name, named));
    ENTOMB_LET(const auto job, records_.find(as_, id));
    if (!job) return unknown_job(id);
    if (job->state != JobState::done) return json::value(to_json(as_known(*job)));
    std::string text;
    for (size_t part = 0; part < job->result_parts;) {
      ENTOMB_LET(const size_t count, records_.read_result(*job, part, text));
      if (count == 0) return result_expired(*job);
      part += count;
    }
    add_state(text);
    return parse_json(text);
  }

  Result<json::array> activity(const std::string&) override { return json::array(); }

  Result<json::array> events(const AuditFilter& filter) override {
    json::array page;
    if (as_ && filter.principal && filter.principal != as_) return page;
    AuditFilter rest = filter;
    if (as_) rest.principal = as_;
    while (std::ssize(page) < Records::page_size) {
      ENTOMB_LET(const auto stretch, records_.audit(rest, Records::page_size - page.size()));
      for (const AuditEvent& event : stretch.events) page.push_back(as_listed(event));
      if (!stretch.go_on_after) break;
      rest.after = *stretch.go_on_after;
    }
    return page;
  }

 private:
  // The records do not say whether a job has started, or whether its supervisor still lives.
  static JobRecord as_known(JobRecord job) {
    if (job.state == JobState::queued) job.state = JobState::unfinished;
    return job;
  }

  Records records_;
  std::optional<std::string> as_;
};

}  // namespace

Result<> add_activity(RecordSource& source, json::array& jobs) {
  std::map<std::string, json::object*> live;
  for (json::value& job : jobs) {
    if (job.at("verdict").is_null()) live[cell(job, "id")] = &job.as_object();
  }
  if (live.empty()) return success();
  ENTOMB_LET(const json::array seen, source.activity(live.size() == 1 ? live.begin()->first : ""));
  for (const json::value& now : seen) {
    const auto job = live.find(cell(now, "id"));
    if (job == live.end()) continue;
    for (const auto& [name, value] : now.as_object()) (*job->second)[name] = value;
  }
  return success();
}

Result<std::unique_ptr<RecordSource>> RecordSource::open(const Arguments& arguments) {
  if (uses_server(arguments)) {
    ENTOMB_LET(Session session, Session::open(arguments));
    return std::unique_ptr<RecordSource>(std::make_unique<ServerRecords>(std::move(session)));
  }
  if (!arguments.has("--state")) {
    return make_error(ErrorCode::usage, "{} needs a server; pass --socket PATH, set ENTOMB_SOCKET, or read --state DIR",
                      arguments.command);
  }
  ENTOMB_LET(const StoreOptions options, store_options(arguments));
  if (!Records::exist_in(options.state))
    return make_error(ErrorCode::not_found, "there are no records in {}", quote(options.state));
  ENTOMB_LET(Records records, Records::open(options.state));
  return std::unique_ptr<RecordSource>(std::make_unique<StoredRecords>(std::move(records), arguments.last("--as")));
}

}  // namespace entomb::cli
