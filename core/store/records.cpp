#include "core/store/records.hpp"

#include <unistd.h>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/job/result_json.hpp"

namespace entomb {
namespace {

// Results have a table of their own, so that listing and expiring jobs never reads them.
constexpr const char* record_migrations[] = {R"(
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE jobs (id TEXT NOT NULL UNIQUE, principal TEXT NOT NULL, key TEXT NOT NULL, request_digest TEXT NOT NULL,
                   verb TEXT NOT NULL, repo TEXT NOT NULL, command TEXT NOT NULL, uid INTEGER NOT NULL,
                   pid INTEGER NOT NULL, caller TEXT NOT NULL, submitted_ns INTEGER NOT NULL, state TEXT NOT NULL,
                   verdict TEXT NOT NULL, ended_ns INTEGER NOT NULL, bytes INTEGER NOT NULL, number INTEGER PRIMARY KEY);
CREATE UNIQUE INDEX jobs_by_key ON jobs (principal, key) WHERE key != '';
CREATE INDEX jobs_by_principal ON jobs (principal);
CREATE TABLE results (number INTEGER PRIMARY KEY, result TEXT NOT NULL);
CREATE TABLE audit (sequence INTEGER PRIMARY KEY AUTOINCREMENT, time_ns INTEGER NOT NULL, event TEXT NOT NULL,
                    uid INTEGER NOT NULL, pid INTEGER NOT NULL, caller TEXT NOT NULL, principal TEXT NOT NULL,
                    job TEXT NOT NULL, request_digest TEXT NOT NULL, detail TEXT NOT NULL);
CREATE TRIGGER audit_stays BEFORE UPDATE ON audit BEGIN SELECT raise(ABORT, 'the audit trail is append-only'); END;
CREATE TRIGGER audit_lasts BEFORE DELETE ON audit WHEN old.time_ns / 1000000000 > strftime('%s') - 400 * 86400
BEGIN SELECT raise(ABORT, 'the audit trail is append-only'); END
)"};

std::string records_file(const std::string& state) { return state + "/records.db"; }

JobRecord job_in(const Database::Row& row) {
  return {row.text(0),    row.text(1),  row.text(2), row.text(3),
          row.text(4),    row.text(5),  row.text(6), {row.number(7), row.number(8), row.text(9)},
          row.number(10), row.text(11), row.text(12)};
}

}  // namespace

AuditEvent event_for(const JobRecord& job, std::string event, const Caller& caller, std::string detail) {
  return {std::move(event), caller, job.principal, job.id, job.request_digest, std::move(detail)};
}

AuditEvent event_for(const JobRecord& job, ArtifactState state, const Caller& caller) {
  return event_for(job, std::string(artifact_state_names[static_cast<size_t>(state)]), caller);
}

Result<JobRecord> with_artifacts_in(ArtifactState state, JobRecord job) {
  ENTOMB_LET(JobResult result, parse_result(job.result));
  for (Artifact& artifact : result.artifacts) artifact.state = state;
  job.result = json_text(to_json(result));
  return job;
}

Result<> record_settlement(const std::string& state_folder, const std::string& principal, const std::string& id,
                           ArtifactState state) {
  if (::access(records_file(state_folder).c_str(), F_OK) < 0) return success();
  auto records = Records::open(state_folder);
  const auto record = [&]() -> Result<> {
    ENTOMB_LET(const auto job, records.value().find(principal, id));
    if (!job) return success();
    const AuditEvent event = event_for(*job, state, {::geteuid(), ::getpid(), ""});
    return job->state == "done" ? records.value().settle(*job, state, event) : records.value().note(event);
  };
  auto recorded = records ? records.value().transaction(record) : records.error();
  if (recorded) return recorded;
  return make_error("system", "the files of {} are {}, but that is not on record: {}", id,
                    artifact_state_names[static_cast<size_t>(state)], recorded.error().message);
}

Result<Records> Records::open(const std::string& state) {
  ENTOMB_LET(auto database, Database::open(records_file(state), record_migrations));
  return Records(std::move(database));
}

Result<std::string> Records::digest_secret() {
  std::string secret;
  ENTOMB_TRY(database_->run("INSERT OR IGNORE INTO settings VALUES ('digest_secret', ?)", {random_hex(32)}));
  ENTOMB_TRY(database_->run("SELECT value FROM settings WHERE name = 'digest_secret'", {},
                            [&](const Database::Row& row) { secret = row.text(0); }));
  return secret;
}

Result<std::optional<JobRecord>> Records::claim(const JobRecord& job) {
  if (!job.key.empty()) {
    ENTOMB_LET(auto earlier, find(job.principal, "", job.key));
    if (earlier) return earlier;
  }
  ENTOMB_TRY(database_->run("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'queued', '', 0, 0, NULL)",
                            {job.id, job.principal, job.key, job.request_digest, job.verb, job.repo, job.command,
                             job.caller.uid, job.caller.pid, job.caller.name, job.submitted_ns}));
  ENTOMB_TRY(database_->run("INSERT INTO results VALUES (last_insert_rowid(), ?)", {job.result}));
  return std::optional<JobRecord>();
}

Result<> Records::note(const AuditEvent& event) {
  return database_->run("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        {event.time_ns, event.event, event.caller.uid, event.caller.pid, event.caller.name,
                         event.principal, event.job, event.request_digest, event.detail});
}

Result<> Records::finish(const JobRecord& job) {
  ENTOMB_LET(const int64_t number,
             database_->number(
                 "UPDATE jobs SET state = 'done', verdict = ?, ended_ns = ?, bytes = ? WHERE id = ? RETURNING number",
                 {job.verdict, wall_time_ns(), static_cast<int64_t>(job.result.size()), job.id}));
  return database_->run("UPDATE results SET result = ? WHERE number = ?", {job.result, number});
}

Result<> Records::settle(const JobRecord& job, ArtifactState state, const AuditEvent& event) {
  ENTOMB_LET(const JobRecord settled, with_artifacts_in(state, job));
  ENTOMB_TRY(database_->run("UPDATE results SET result = ? WHERE number = (SELECT number FROM jobs WHERE id = ?)",
                            {settled.result, job.id}));
  return note(event);
}

Result<std::vector<AuditEvent>> Records::recover() {
  std::vector<AuditEvent> events;
  ENTOMB_TRY(database_->run(
      "UPDATE jobs SET state = 'done', verdict = 'lost', ended_ns = ? WHERE state = 'queued' RETURNING *",
      {wall_time_ns()}, [&](const Database::Row& row) {
        const JobRecord job = job_in(row);
        events.push_back(event_for(job, "ended", job.caller, "lost"));
      }));
  for (const AuditEvent& event : events) ENTOMB_TRY(note(event));
  return events;
}

Result<> Records::expire(Duration retention) {
  const int64_t now = wall_time_ns();
  ENTOMB_TRY(
      database_->run("UPDATE jobs SET state = 'expired' WHERE number IN (SELECT number FROM (SELECT number, ended_ns, "
                     "sum(bytes) OVER (ORDER BY number DESC) AS newer FROM jobs WHERE state = 'done') WHERE ended_ns "
                     "<= ? OR newer > ?)",
                     {now - retention.count(), static_cast<int64_t>(most_result_bytes.bytes)}));
  ENTOMB_TRY(database_->run("DELETE FROM results WHERE number IN (SELECT number FROM jobs WHERE state = 'expired')"));
  ENTOMB_TRY(database_->run("DELETE FROM jobs WHERE state = 'expired' AND (key = '' OR ended_ns <= ?)",
                            {now - (retention + key_life).count()}));
  // In order of time, so the search stops at the first that stays.
  constexpr Duration audit_life = std::chrono::days(401);
  return database_->run("DELETE FROM audit WHERE sequence < (SELECT sequence FROM audit WHERE time_ns > ? LIMIT 1)",
                        {now - audit_life.count()});
}

Result<std::optional<JobRecord>> Records::find(const std::string& principal, const std::string& id,
                                               const std::string& key) {
  std::optional<JobRecord> found;
  ENTOMB_TRY(database_->run(
      key.empty() ? "SELECT jobs.*, result FROM jobs LEFT JOIN results USING (number) WHERE id = ?2 AND +principal = ?1"
                  : "SELECT jobs.*, result FROM jobs LEFT JOIN results USING (number) WHERE principal = ?1 AND key = "
                    "?2 AND key != ''",
      {principal, key.empty() ? id : key},
      [&](const Database::Row& row) { found.emplace(job_in(row)).result = row.text(16); }));
  return found;
}

Result<std::vector<JobRecord>> Records::list(const std::string& principal, int64_t count) {
  std::vector<JobRecord> jobs;
  ENTOMB_TRY(database_->run(
      "SELECT * FROM (SELECT * FROM jobs WHERE principal = ? ORDER BY number DESC LIMIT ?) ORDER BY number",
      {principal, count}, [&](const Database::Row& row) { jobs.push_back(job_in(row)); }));
  return jobs;
}

Result<std::vector<AuditEvent>> Records::audit(const AuditFilter& filter) {
  std::vector<AuditEvent> events;
  ENTOMB_TRY(
      database_->run("SELECT * FROM audit WHERE sequence > ?1 AND (?2 OR principal = ?3) AND (?4 = '' OR job = ?4) AND "
                     "time_ns BETWEEN ?5 AND ?6 ORDER BY sequence LIMIT ?7",
                     {filter.after, int64_t{!filter.principal}, filter.principal.value_or(""), filter.job,
                      filter.since_ns, filter.until_ns, page_size},
                     [&](const Database::Row& row) {
                       events.push_back({row.text(2),
                                         {row.number(3), row.number(4), row.text(5)},
                                         row.text(6),
                                         row.text(7),
                                         row.text(8),
                                         row.text(9),
                                         row.number(1),
                                         row.number(0)});
                     }));
  return events;
}

}  // namespace entomb
