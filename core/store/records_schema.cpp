#include "core/store/records_schema.hpp"

#include <boost/json/value_from.hpp>

#include "core/job/result_json.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr const char* record_migrations[] = {
    R"(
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
)",
    // Results are kept in parts, each principal's use is counted, and every query has an index.
    R"(
ALTER TABLE jobs ADD COLUMN files INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN parts INTEGER NOT NULL DEFAULT 1;
CREATE INDEX jobs_by_end ON jobs (state, ended_ns);
CREATE INDEX results_by_principal ON jobs (principal) WHERE state = 'done';
CREATE TABLE result_parts (number INTEGER NOT NULL, position INTEGER NOT NULL, kind INTEGER NOT NULL,
                           bytes BLOB NOT NULL, PRIMARY KEY (number, position));
ALTER TABLE audit ADD COLUMN charged INTEGER NOT NULL DEFAULT 0;
CREATE INDEX audit_by_job ON audit (job);
CREATE INDEX audit_by_principal ON audit (principal);
CREATE TABLE shares (principal TEXT PRIMARY KEY, result_bytes INTEGER NOT NULL, events INTEGER NOT NULL);
INSERT INTO shares SELECT principal, sum(bytes), 0 FROM jobs WHERE state = 'done' GROUP BY principal;
CREATE TABLE totals (result_bytes INTEGER NOT NULL);
INSERT INTO totals SELECT coalesce(sum(result_bytes), 0) FROM shares;
CREATE TRIGGER result_charged AFTER UPDATE OF state ON jobs WHEN new.state = 'done' AND old.state != 'done' BEGIN
  INSERT INTO shares VALUES (new.principal, new.bytes, 0) ON CONFLICT DO UPDATE SET result_bytes = result_bytes + new.bytes;
  UPDATE totals SET result_bytes = result_bytes + new.bytes; END;
CREATE TRIGGER result_refunded AFTER UPDATE OF state ON jobs WHEN old.state = 'done' AND new.state != 'done' BEGIN
  UPDATE shares SET result_bytes = result_bytes - old.bytes WHERE principal = old.principal;
  UPDATE totals SET result_bytes = result_bytes - old.bytes; END;
CREATE TRIGGER event_charged AFTER INSERT ON audit WHEN new.charged BEGIN
  INSERT INTO shares VALUES (new.principal, 0, 1) ON CONFLICT DO UPDATE SET events = events + 1; END;
CREATE TRIGGER event_refunded AFTER DELETE ON audit WHEN old.charged BEGIN
  UPDATE shares SET events = events - 1 WHERE principal = old.principal; END
)",
    // Listings show these. Jobs from before have them only in their results.
    R"(
ALTER TABLE jobs ADD COLUMN labels TEXT NOT NULL DEFAULT '{}';
ALTER TABLE jobs ADD COLUMN exit_code INTEGER NOT NULL DEFAULT -1;
ALTER TABLE jobs ADD COLUMN signal INTEGER NOT NULL DEFAULT -1;
ALTER TABLE jobs ADD COLUMN wall_ns INTEGER NOT NULL DEFAULT -1
)",
    // Those jobs get them too. This notes which are still to be done.
    R"(
CREATE TABLE unlisted (number INTEGER PRIMARY KEY);
INSERT INTO unlisted SELECT number FROM jobs WHERE state = 'done' AND wall_ns = -1 AND labels = '{}'
)",
    // Listings show why a job failed.
    R"(
ALTER TABLE jobs ADD COLUMN error TEXT NOT NULL DEFAULT '';
INSERT OR IGNORE INTO unlisted SELECT number FROM jobs JOIN result_parts USING (number)
  WHERE state = 'done' AND kind = 0 AND instr(CAST(result_parts.bytes AS TEXT), '"error":{')
)"};

// Version 1 kept each result whole, in `results`. This moves one, and returns false if none is left there.
Result<bool> split_old_result(Database& database) {
  std::optional<int64_t> number;
  std::string text;
  ENTOMB_TRY(database.run("SELECT number, result FROM results LIMIT 1", {}, [&](const Database::Row& row) {
    number = row.number(0);
    text = row.text(1);
  }));
  if (!number) return false;
  // One that cannot be read is kept as it is.
  std::vector<ResultPart> parts{{ResultPart::Kind::json, text}};
  std::optional<SplitResult> split;
  ArtifactState files = ArtifactState::quarantined;
  if (auto result = parse_result(text)) {
    if (!result.value().artifacts.empty()) files = result.value().artifacts[0].state;
    parts = split.emplace(std::move(result.value())).parts();
  }
  for (size_t i = 0; i < parts.size(); ++i) ENTOMB_TRY(put_result_part(database, *number, i, parts[i]));
  ENTOMB_TRY(database.run("UPDATE jobs SET files = ?, parts = ? WHERE number = ?",
                          {static_cast<int64_t>(files), std::ssize(parts), *number}));
  ENTOMB_TRY(database.run("DELETE FROM results WHERE number = ?", {*number}));
  return true;
}

// Copies what listings show from one old job's result into its row. Returns false if none is left.
Result<bool> list_old_result(Database& database) {
  ENTOMB_LET(const int64_t number, database.number("SELECT number FROM unlisted LIMIT 1"));
  if (number == 0) return false;
  std::string outline;  // The parts that are left out hold only long output and artifacts.
  ENTOMB_TRY(database.run("SELECT bytes FROM result_parts WHERE number = ? AND kind = 0 ORDER BY position", {number},
                          [&](const Database::Row& row) { outline += row.text(0); }));
  if (const auto parsed = parse_result(outline)) {
    const JobResult& result = parsed.value();
    const int64_t wall_ns = result.usage.wall == Duration() ? -1 : result.usage.wall.count();
    ENTOMB_TRY(
        database.run("UPDATE jobs SET labels = ?, exit_code = ?, signal = ?, wall_ns = ?, error = ? WHERE number = ?",
                     {json_text(json::value_from(labels_that_fit(result.labels))), result.exit_code.value_or(-1),
                      result.signal.value_or(-1), wall_ns, error_for_listings(result), number}));
  }
  ENTOMB_TRY(database.run("DELETE FROM unlisted WHERE number = ?", {number}));
  return true;
}

// In many transactions, so that it needs little room on the disk, and can be cut short and taken up again.
Result<> convert_all(Database& database, const char* any_left, Result<bool> (*convert_one)(Database&)) {
  ENTOMB_LET(const int64_t any, database.number(any_left));
  for (bool more = any != 0; more;) {
    ENTOMB_TRY(database.transaction([&]() -> Result<> {
      for (const auto end = Clock::now() + std::chrono::milliseconds(100); more && Clock::now() < end;) {
        ENTOMB_LET(more, convert_one(database));
      }
      return success();
    }));
  }
  return success();
}

}  // namespace

Result<std::unique_ptr<Database>> open_records_database(const std::string& path) {
  ENTOMB_LET(auto database, Database::open(path, record_migrations));
  ENTOMB_TRY(convert_all(*database, "SELECT 1 FROM results LIMIT 1", split_old_result));
  ENTOMB_TRY(convert_all(*database, "SELECT 1 FROM unlisted LIMIT 1", list_old_result));
  return database;
}

std::map<std::string, std::string> labels_that_fit(const std::map<std::string, std::string>& labels) {
  constexpr size_t most_bytes = 4096;
  std::map<std::string, std::string> kept;
  size_t bytes = 0;
  for (const auto& [name, value] : labels) {
    bytes += name.size() + value.size();
    if (bytes <= most_bytes) kept.emplace(name, value);
  }
  return kept;
}

std::string error_for_listings(const JobResult& result) {
  constexpr size_t most_bytes = 200;
  return result.error ? printable(result.error->message.substr(0, most_bytes)) : "";
}

Result<> put_result_part(Database& database, int64_t job_number, size_t position, const ResultPart& part) {
  return database.run("INSERT OR REPLACE INTO result_parts VALUES (?, ?, ?, ?)",
                      {job_number, static_cast<int64_t>(position), static_cast<int64_t>(part.kind), part.bytes});
}

}  // namespace entomb
