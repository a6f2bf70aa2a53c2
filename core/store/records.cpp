#include "core/store/records.hpp"

#include <unistd.h>

#include <algorithm>
#include <boost/json/value_from.hpp>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/store/records_schema.hpp"
#include "core/text/fields.hpp"

namespace entomb {
namespace {

constexpr int64_t drops_at_once = 500;

std::string records_file(const std::string& state) { return state + "/records.db"; }

// The figures of an ending are never negative, so -1 stands for none.
constexpr int64_t unset = -1;

std::optional<int64_t> if_set(int64_t stored) { return stored == unset ? std::nullopt : std::optional(stored); }

std::map<std::string, std::string> labels_in(const std::string& text) {
  std::map<std::string, std::string> labels;
  std::optional<Error> ignored;
  if (const auto document = parse_json(text)) Field(document.value(), ignored).read(labels);
  return labels;
}

// Only a damaged row has another name. It counts as expired, so that its key does not run again.
JobState state_named(std::string_view name) {
  const auto* const found = std::ranges::find(job_state_names, name);
  return found == std::end(job_state_names) ? JobState::expired : static_cast<JobState>(found - job_state_names);
}

// From all columns of `jobs`.
JobRecord job_in(const Database::Row& row) {
  return {.id = row.text(0),
          .principal = row.text(1),
          .key = row.text(2),
          .request_digest = row.text(3),
          .verb = row.text(4),
          .repo = row.text(5),
          .command = row.text(6),
          .labels = labels_in(row.text(18)),
          .caller = {row.number(7), row.number(8), row.text(9)},
          .submitted_ns = row.number(10),
          .state = state_named(row.text(11)),
          .verdict = row.text(12),
          .ending = {if_set(row.number(19)), if_set(row.number(20)), if_set(row.number(21)), row.text(22)},
          .result_bytes = static_cast<uint64_t>(row.number(14)),
          .number = row.number(15),
          .files = static_cast<ArtifactState>(row.number(16)),
          .result_parts = static_cast<size_t>(row.number(17))};
}

// From all columns of `audit`.
AuditEvent event_in(const Database::Row& row) {
  return {.event = row.text(2),
          .caller = {row.number(3), row.number(4), row.text(5)},
          .principal = row.text(6),
          .job = row.text(7),
          .request_digest = row.text(8),
          .detail = row.text(9),
          .time_ns = row.number(1),
          .sequence = row.number(0)};
}

}  // namespace

bool JobQuery::matches(const JobRecord& job) const {
  const bool is_named = name.empty() || job.key == name || (name.size() >= shortest_prefix && job.id.starts_with(name));
  return is_named && job.number < before && (!principal || job.principal == *principal);
}

AuditEvent event_for(const JobRecord& job, std::string event, const Caller& caller, std::string detail) {
  return {std::move(event), caller, job.principal, job.id, job.request_digest, std::move(detail)};
}

AuditEvent event_for(const JobRecord& job, ArtifactState state, const Caller& caller) {
  return event_for(job, std::string(artifact_state_names[static_cast<size_t>(state)]), caller);
}

Result<> record_settlement(const std::string& state_folder, const std::string& principal, const std::string& id,
                           ArtifactState state) {
  if (!Records::exist_in(state_folder)) return success();
  auto records = Records::open(state_folder);
  const auto record = [&]() -> Result<> {
    ENTOMB_LET(const auto job, records.value().find(principal, id));
    if (job) ENTOMB_TRY(records.value().settle(id, state, event_for(*job, state, {::geteuid(), ::getpid(), ""})));
    return success();
  };
  auto recorded = records ? records.value().transaction(record) : records.error();
  if (recorded) return recorded;
  return make_error(ErrorCode::system, "the files of {} are {}, but that is not on record: {}", id,
                    artifact_state_names[static_cast<size_t>(state)], recorded.error().message);
}

Result<Records> Records::open(const std::string& state) {
  ENTOMB_LET(auto database, open_records_database(records_file(state)));
  return Records(std::move(database));
}

bool Records::exist_in(const std::string& state) { return ::access(records_file(state).c_str(), F_OK) == 0; }

Result<std::string> Records::digest_secret() {
  std::string secret;
  ENTOMB_TRY(database_->run("INSERT OR IGNORE INTO settings VALUES ('digest_secret', ?)", {random_hex(32)}));
  ENTOMB_TRY(database_->run("SELECT value FROM settings WHERE name = 'digest_secret'", {},
                            [&](const Database::Row& row) { secret = row.text(0); }));
  return secret;
}

Result<std::optional<JobRecord>> Records::claim(const JobRecord& job, std::string_view if_lost) {
  if (!job.key.empty()) {
    ENTOMB_LET(auto earlier, find(job.principal, "", job.key));
    if (earlier) {
      const bool is_retried =
          earlier->request_digest == job.request_digest && std::ranges::count(job.retry, earlier->verdict) > 0;
      if (!is_retried) return earlier;
      // The attempt stays on record, and its result still names the key.
      ENTOMB_TRY(database_->run("UPDATE jobs SET key = '' WHERE number = ?", {earlier->number}));
    }
  }
  ENTOMB_LET(const int64_t number,
             database_->number("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'queued', '', 0, ?, NULL, 0, "
                               "1, ?, -1, -1, -1, '') RETURNING number",
                               {job.id, job.principal, job.key, job.request_digest, job.verb, job.repo, job.command,
                                job.caller.uid, job.caller.pid, job.caller.name, job.submitted_ns, std::ssize(if_lost),
                                json_text(json::value_from(job.labels))}));
  ENTOMB_TRY(put_result_part(*database_, number, 0, {ResultPart::Kind::json, if_lost}));
  return std::optional<JobRecord>();
}

Result<> Records::store_parts(const JobRecord& job, size_t first, size_t end) {
  ENTOMB_LET(const int64_t number, database_->number("SELECT number FROM jobs WHERE id = ?", {job.id}));
  for (size_t i = first; i < end; ++i) ENTOMB_TRY(put_result_part(*database_, number, i, job.result->parts()[i]));
  return success();
}

Result<> Records::finish(const JobRecord& job) {
  return database_->run(
      "UPDATE jobs SET state = 'done', verdict = ?, ended_ns = ?, bytes = ?, parts = ?, exit_code = ?, signal = ?, "
      "wall_ns = ?, error = ? WHERE id = ?",
      {job.verdict, wall_time_ns(), static_cast<int64_t>(job.result_bytes), static_cast<int64_t>(job.result_parts),
       job.ending.exit_code.value_or(unset), job.ending.signal.value_or(unset), job.ending.wall_ns.value_or(unset),
       job.ending.error, job.id});
}

Result<> Records::note(const AuditEvent& event) {
  return database_->run("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        {event.time_ns, event.event, event.caller.uid, event.caller.pid, event.caller.name,
                         event.principal, event.job, event.request_digest, event.detail, int64_t{event.charged}});
}

Result<bool> Records::settle(const std::string& id, ArtifactState state, const AuditEvent& event) {
  ENTOMB_LET(const int64_t changed,
             database_->number("UPDATE jobs SET files = ?2 WHERE id = ?1 AND files < ?2 RETURNING 1",
                               {id, static_cast<int64_t>(state)}));
  if (changed != 0) ENTOMB_TRY(note(event));
  return changed != 0;
}

Result<std::vector<AuditEvent>> Records::recover() {
  ENTOMB_TRY(
      database_->run("DELETE FROM result_parts WHERE position > 0 AND number IN (SELECT number FROM jobs WHERE state = "
                     "'queued' AND parts = 1)"));
  std::vector<AuditEvent> events;
  ENTOMB_TRY(database_->run(
      "UPDATE jobs SET state = 'done', verdict = 'lost', ended_ns = ?, error = ? WHERE state = 'queued' RETURNING *",
      {wall_time_ns(), why_lost}, [&](const Database::Row& row) {
        const JobRecord job = job_in(row);
        events.emplace_back(event_for(job, "ended", job.caller, "lost")).verdict = "lost";
      }));
  for (const AuditEvent& event : events) ENTOMB_TRY(note(event));
  return events;
}

// The row of a job with a key stays, so that the key is not run again.
Result<> Records::drop_result(int64_t number) {
  ENTOMB_TRY(database_->run("UPDATE jobs SET state = 'expired', labels = '{}', error = '' WHERE number = ?", {number}));
  ENTOMB_TRY(database_->run("DELETE FROM result_parts WHERE number = ?", {number}));
  return database_->run("DELETE FROM jobs WHERE number = ? AND key = ''", {number});
}

Result<bool> Records::expire(Duration retention, const IsOwed& is_owed) {
  const int64_t now = wall_time_ns();
  std::vector<int64_t> old;
  ENTOMB_TRY(database_->run("SELECT number, id FROM jobs WHERE state = 'done' AND ended_ns <= ? LIMIT ?",
                            {now - retention.count(), drops_at_once}, [&](const Database::Row& row) {
                              if (!is_owed(row.text(1))) old.push_back(row.number(0));
                            }));
  for (const int64_t number : old) ENTOMB_TRY(drop_result(number));
  if (!old.empty()) return true;
  ENTOMB_TRY(database_->run("DELETE FROM jobs WHERE state = 'expired' AND ended_ns <= ?",
                            {now - (retention + key_life).count()}));
  // In order of time, so the search stops at the first that stays.
  constexpr Duration audit_life = std::chrono::days(401);
  ENTOMB_TRY(database_->run("DELETE FROM audit WHERE sequence < (SELECT sequence FROM audit WHERE time_ns > ? LIMIT 1)",
                            {now - audit_life.count()}));
  return false;
}

Result<bool> Records::shrink_results(Size most, const IsOwed& is_owed) {
  std::map<std::string, int64_t> searched_to;  // For each principal, the number of the last job that was looked at.
  for (int64_t dropped = 0; dropped < drops_at_once; ++dropped) {
    ENTOMB_LET(const int64_t total, database_->number("SELECT result_bytes FROM totals"));
    if (std::cmp_less_equal(total, most.bytes)) return false;
    std::string largest;
    ENTOMB_TRY(database_->run("SELECT principal, max(result_bytes) FROM shares", {},
                              [&](const Database::Row& row) { largest = row.text(0); }));
    int64_t& number = searched_to[largest];
    std::string id;
    do {
      id.clear();
      ENTOMB_TRY(database_->run(
          "SELECT number, id FROM jobs INDEXED BY results_by_principal WHERE principal = ? AND state = 'done' AND "
          "number > ? ORDER BY number LIMIT 1",
          {largest, number}, [&](const Database::Row& row) {
            number = row.number(0);
            id = row.text(1);
          }));
      // All that it has is still owed. The excess is its own, so no other principal pays for it.
      if (id.empty()) return false;
    } while (is_owed(id));
    ENTOMB_TRY(drop_result(number));
  }
  return true;
}

Result<std::optional<JobRecord>> Records::find(const std::optional<std::string>& principal, const std::string& id,
                                               const std::string& key) {
  std::optional<JobRecord> found;
  ENTOMB_TRY(database_->run(key.empty() ? "SELECT * FROM jobs WHERE id = ?2"
                                        : "SELECT * FROM jobs WHERE principal = ?1 AND key = ?2 AND key != ''",
                            {principal.value_or(""), key.empty() ? id : key},
                            [&](const Database::Row& row) { found = job_in(row); }));
  if (found && principal && found->principal != *principal) found.reset();
  return found;
}

Result<size_t> Records::read_result(const JobRecord& job, size_t first, std::string& json) {
  size_t count = 0;
  ENTOMB_TRY(database_->run(
      "SELECT kind, result_parts.bytes FROM jobs JOIN result_parts USING (number) WHERE id = ? AND position >= ? "
      "ORDER BY position LIMIT 3",
      {job.id, static_cast<int64_t>(first)}, [&](const Database::Row& row) {
        ResultPart{static_cast<ResultPart::Kind>(row.number(0)), row.text(1)}.append_json(json, job.files);
        ++count;
      }));
  return count;
}

Result<std::vector<JobRecord>> Records::list(const JobQuery& query) {
  if (!query.name.empty()) return list_named(query);
  // Two statements for each step, so that each can use its index.
  const char* const find_start =
      query.principal
          ? "SELECT number FROM jobs WHERE principal = ?1 AND number < ?2 ORDER BY number DESC LIMIT 1 OFFSET ?3"
          : "SELECT number FROM jobs WHERE number < ?2 ORDER BY number DESC LIMIT 1 OFFSET ?3";
  const char* const read_page =
      query.principal
          ? "SELECT * FROM jobs WHERE principal = ?1 AND number < ?2 AND number > ?3 ORDER BY number LIMIT ?4"
          : "SELECT * FROM jobs WHERE number < ?2 AND number > ?3 ORDER BY number LIMIT ?4";
  const std::string principal = query.principal.value_or("");
  int64_t after = query.after;
  if (after == 0) {
    ENTOMB_LET(after, database_->number(find_start, {principal, query.before, query.newest}));
  }
  std::vector<JobRecord> jobs;
  ENTOMB_TRY(database_->run(read_page, {principal, query.before, after, std::min(query.newest, rows_at_once)},
                            [&](const Database::Row& row) { jobs.push_back(job_in(row)); }));
  return jobs;
}

// A name is meant to find one job, so there is only one page. Ids are hexadecimal, and so 'g' ends a prefix's range.
// Keys are indexed by principal, and `shares` has a row for each principal.
Result<std::vector<JobRecord>> Records::list_named(const JobQuery& query) {
  std::vector<JobRecord> jobs;
  if (query.after != 0) return jobs;
  ENTOMB_TRY(database_->run(
      R"(SELECT * FROM jobs WHERE +number < ?5 AND (?3 OR +principal = ?4) AND number IN (
           SELECT number FROM jobs WHERE ?2 AND id >= ?1 AND id < ?1 || 'g'
           UNION SELECT number FROM jobs WHERE key = ?1 AND key != '' AND principal IN (
             SELECT principal FROM shares WHERE ?3 UNION SELECT ?4))
         ORDER BY number DESC LIMIT ?6)",
      {query.name, int64_t{query.name.size() >= JobQuery::shortest_prefix}, int64_t{!query.principal},
       query.principal.value_or(""), query.before, std::min(query.newest, rows_at_once)},
      [&](const Database::Row& row) { jobs.push_back(job_in(row)); }));
  std::ranges::reverse(jobs);
  return jobs;
}

// An index finds the rows of the job or the principal. The rest of the filter is applied here, to a bounded stretch.
Result<Records::AuditStretch> Records::audit(const AuditFilter& filter, size_t most) {
  constexpr int64_t longest_stretch = 2000;
  const char* const sql =
      !filter.job.empty() ? "SELECT * FROM audit WHERE job = ?1 AND sequence > ?2 ORDER BY sequence LIMIT ?3"
      : filter.principal  ? "SELECT * FROM audit WHERE principal = ?1 AND sequence > ?2 ORDER BY sequence LIMIT ?3"
                          : "SELECT * FROM audit WHERE sequence > ?2 ORDER BY sequence LIMIT ?3";
  const std::string name = filter.job.empty() ? filter.principal.value_or("") : filter.job;
  AuditStretch stretch;
  int64_t rows = 0;
  ENTOMB_TRY(database_->run(sql, {name, filter.after, longest_stretch}, [&](const Database::Row& row) {
    if (stretch.events.size() == most) return;
    ++rows;
    stretch.go_on_after = row.number(0);
    if (row.number(1) < filter.since_ns || row.number(1) > filter.until_ns) return;
    if (!filter.principal || row.text(6) == *filter.principal) stretch.events.push_back(event_in(row));
  }));
  if (stretch.events.size() < most && rows < longest_stretch) stretch.go_on_after.reset();
  return stretch;
}

Result<std::map<std::string, uint64_t>> Records::charged_events() {
  std::map<std::string, uint64_t> counts;
  ENTOMB_TRY(database_->run("SELECT principal, events FROM shares", {}, [&](const Database::Row& row) {
    counts[row.text(0)] = static_cast<uint64_t>(row.number(1));
  }));
  return counts;
}

}  // namespace entomb
