#include "core/store/database.hpp"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include <chrono>
#include <filesystem>

#include "core/base/disk_room.hpp"
#include "core/base/file_lock.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr off_t reserve_bytes = 256 << 10;

bool is_nearly_full(const std::string& path) {
  const struct statvfs disk = DiskRoom::of(path.c_str()).status;
  return disk.f_bavail * disk.f_frsize < 2 * reserve_bytes;
}

}  // namespace

int64_t Database::Row::number(int column) const { return sqlite3_column_int64(statement_, column); }

std::string Database::Row::text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, bytes + sqlite3_column_bytes(statement_, column)};
}

Result<std::unique_ptr<Database>> Database::open(const std::string& path, std::span<const char* const> migrations,
                                                 std::mutex* guard) {
  ENTOMB_LET(WriteLock lock, WriteLock::open(path + ".lock"));
  auto database = std::make_unique<Database>(path, std::move(lock));
  // Switching a new file to WAL does not wait for others who do the same, so they take turns.
  ENTOMB_TRY(database->while_locked([&] { return database->connect(migrations); }));
  database->guard_ = guard;
  return database;
}

Result<std::unique_ptr<Database>> Database::open_with_reserve(const std::string& path,
                                                              std::span<const char* const> migrations,
                                                              std::mutex* guard) {
  const std::string reserve = path + ".reserve";
  auto database = open(path, migrations, guard);
  if (!database && is_nearly_full(reserve) && ::truncate(reserve.c_str(), 0) == 0)
    database = open(path, migrations, guard);
  if (!database) return database;
  database.value()->reserve_ = reserve;
  database.value()->restore_reserve();
  return database;
}

void Database::restore_reserve() const {
  struct stat status{};
  if (reserve_.empty() || (::stat(reserve_.c_str(), &status) == 0 && status.st_size >= reserve_bytes)) return;
  const Fd file(::open(reserve_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  // Once the database is closed, nothing else needs the room.
  if (handle_ == nullptr || !is_nearly_full(reserve_)) ::posix_fallocate(file.get(), 0, reserve_bytes);
}

Result<> Database::transaction_that_frees(const std::function<Result<>()>& body) {
  Result<> outcome = transaction(body);
  if (outcome || !is_nearly_full(reserve_) || ::truncate(reserve_.c_str(), 0) < 0) return outcome;
  return transaction(body);
}

Database::~Database() {
  // Whoever has the lock has the file open too, so the checkpoint can be left to them.
  if (handle_ != nullptr && !lock_.try_acquire())
    sqlite3_db_config(handle_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, static_cast<int*>(nullptr));
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(std::exchange(handle_, nullptr));
  restore_reserve();
  lock_.release();
}

Result<> Database::while_locked(const std::function<Result<>()>& body) {
  if (lock_.is_held()) return body();
  ENTOMB_TRY(lock_.acquire(guard_));
  Result<> outcome = body();
  lock_.release();
  return outcome;
}

Result<> Database::connect(std::span<const char* const> migrations) {
  // SQLite would make it readable by all, and gives its journals the same mode.
  ::mknod(path_.c_str(), S_IFREG | 0600, 0);
  if (sqlite3_open_v2(path_.c_str(), &handle_, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr) != SQLITE_OK)
    return failure();
  wait_for_sqlite(lock_patience);
  ENTOMB_TRY(migrate(migrations));
  inodes_ = inodes_in_place();
  return success();
}

void Database::wait_for_sqlite(std::chrono::milliseconds patience) {
  sqlite3_busy_timeout(handle_, static_cast<int>(patience.count()));
}

Result<> Database::migrate(std::span<const char* const> migrations) {
  ENTOMB_LET(const auto version, number("PRAGMA user_version"));
  if (static_cast<size_t>(version) > migrations.size()) {
    return make_error(ErrorCode::state_failed,
                      "{} has schema version {}, from a newer Entomb; upgrade, or use another --state", quote(path_),
                      version);
  }
  // Debian's SQLite would otherwise write zeros over all of an expired result, while every job waits to be recorded.
  ENTOMB_TRY(script("PRAGMA secure_delete = FAST"));
  ENTOMB_TRY(script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY"));
  for (auto next = static_cast<size_t>(version); next < migrations.size(); ++next) {
    ENTOMB_TRY(
        transaction([&] { return script(formatted("{}; PRAGMA user_version = {}", migrations[next], next + 1)); }));
  }
  return success();
}

Error Database::failure() const {
  return make_error(ErrorCode::state_failed, "cannot use {}: {}", quote(path_), sqlite3_errmsg(handle_));
}

Result<> Database::script(const std::string& sql) {
  if (sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) return failure();
  return success();
}

Result<> Database::run(const char* sql, Values values, const std::function<void(const Row&)>& on_row) {
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr && sqlite3_prepare_v2(handle_, sql, -1, &statement, nullptr) != SQLITE_OK) return failure();
  if (lock_.is_held()) {
    lock_.show_progress();
  } else if (sqlite3_stmt_readonly(statement) == 0) {
    return transaction([&] { return run(sql, values, on_row); });
  }
  int index = 0;
  int status = SQLITE_OK;
  for (const Value& value : values) {
    const auto* text = std::get_if<std::string_view>(&value);
    status = text == nullptr ? sqlite3_bind_int64(statement, ++index, std::get<int64_t>(value))
                             : sqlite3_bind_text64(statement, ++index, text->empty() ? "" : text->data(), text->size(),
                                                   SQLITE_STATIC, SQLITE_UTF8);
    if (status != SQLITE_OK) return failure();
  }
  while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
    if (on_row) on_row(Row(statement));
  }
  Result<> outcome = status == SQLITE_DONE ? Result<>(success()) : failure();
  sqlite3_reset(statement);
  return outcome;
}

Result<int64_t> Database::number(const char* sql, Values values) {
  int64_t found = 0;
  ENTOMB_TRY(run(sql, values, [&](const Row& row) { found = row.number(0); }));
  return found;
}

Database::Inodes Database::inodes_in_place() const {
  const auto inode_of = [](const std::string& path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
  };
  return {inode_of(path_), inode_of(path_ + "-wal")};
}

Result<> Database::commit() {
  gone_ = inodes_ && *inodes_ != inodes_in_place();
  if (!gone_) return run("COMMIT");
  return make_error(ErrorCode::state_failed, "{} or its log was deleted or replaced while in use; restart Entomb",
                    quote(path_));
}

// Only a program that ignores the lock file, such as SQLite's shell, can keep this waiting. Once one transaction has
// waited in vain, those queued behind it do not each wait as long again.
Result<> Database::begin() {
  Result<> begun = run("BEGIN IMMEDIATE");
  const bool is_blocked = !begun && sqlite3_errcode(handle_) == SQLITE_BUSY;
  wait_for_sqlite(is_blocked ? lock_pause : lock_patience);
  return begun;
}

Result<> Database::transaction(const std::function<Result<>()>& body) {
  return while_locked([&]() -> Result<> {
    ENTOMB_TRY(begin());
    Result<> outcome = body();
    if (outcome) outcome = commit();
    if (sqlite3_get_autocommit(handle_) == 0) (void)run("ROLLBACK");
    return outcome;
  });
}

Result<> make_state_folder(const std::string& path) {
  if (path.empty())
    return make_error(ErrorCode::state_failed, "there is no state folder; pass --state DIR, or set HOME");
  std::error_code error;
  if (std::filesystem::create_directories(path, error)) ::chmod(path.c_str(), 0700);
  if (error) return os_error("cannot make the state folder " + quote(path), error.value(), ErrorCode::state_failed);
  return success();
}

int64_t wall_time_ns() { return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

}  // namespace entomb
