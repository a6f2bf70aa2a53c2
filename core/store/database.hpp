#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "core/base/result.hpp"
#include "core/store/write_lock.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace entomb {

// One connection to a SQLite file in WAL mode, for one thread at a time. A commit is on disk when it returns.
//
// SQLite before 3.51.3 can corrupt a file when one connection's checkpoint races another's write. Checkpoints happen
// only in commits and on closing, so both hold a lock file of Entomb's own, and no two can overlap.
class Database {
 public:
  using Value = std::variant<int64_t, std::string_view>;
  using Values = std::initializer_list<Value>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    [[nodiscard]] int64_t number(int column) const;
    [[nodiscard]] std::string text(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // migrations[n] takes the schema from version n to n + 1. A file of a later version is refused, untouched.
  // Threads that share the connection hold `guard` around each call. A write unlocks it while it waits for another
  // process, before its transaction begins, so that no reader waits too.
  static Result<std::unique_ptr<Database>> open(const std::string& path, std::span<const char* const> migrations,
                                                std::mutex* guard = nullptr);
  // The same, for a store that must be read and emptied even on a full disk. SQLite needs room for that, so a file
  // beside the database keeps some in reserve.
  static Result<std::unique_ptr<Database>> open_with_reserve(const std::string& path,
                                                             std::span<const char* const> migrations,
                                                             std::mutex* guard);
  Database(std::string path, WriteLock lock) : path_(std::move(path)), lock_(std::move(lock)) {}
  Database(const Database&) = delete;
  ~Database();

  // `sql` must be a literal: its statement is kept under its address.
  Result<> run(const char* sql, Values values = {}, const std::function<void(const Row&)>& on_row = {});
  // The first column of the last row, or 0.
  Result<int64_t> number(const char* sql, Values values = {});
  // Holds the write lock throughout, and rolls back on any error.
  // It fails if the file has been deleted or replaced, which SQLite itself does not notice.
  Result<> transaction(const std::function<Result<>()>& body);
  // If this fails, it gives up the reserve and runs `body` once more.
  Result<> transaction_that_frees(const std::function<Result<>()>& body);
  // Takes the reserve back, if there is room to spare.
  void restore_reserve() const;
  // Whether the last transaction found the file gone. Any thread may ask.
  [[nodiscard]] bool is_gone() const { return gone_; }

 private:
  using Inodes = std::array<ino_t, 2>;

  [[nodiscard]] Inodes inodes_in_place() const;
  Result<> while_locked(const std::function<Result<>()>& body);
  Result<> connect(std::span<const char* const> migrations);
  void wait_for_sqlite(std::chrono::milliseconds patience);
  Result<> begin();
  Result<> commit();
  Result<> script(const std::string& sql);
  Result<> migrate(std::span<const char* const> migrations);
  [[nodiscard]] Error failure() const;

  std::string path_;
  WriteLock lock_;
  std::string reserve_;  // Its path, if there is one.
  std::mutex* guard_ = nullptr;
  std::optional<Inodes> inodes_;  // Of the file and its log, once both exist.
  std::atomic<bool> gone_ = false;
  sqlite3* handle_ = nullptr;
  std::map<const char*, sqlite3_stmt*> statements_;
};

// Makes the state folder, private, if it is missing.
Result<> make_state_folder(const std::string& path);

// Nanoseconds since 1970, as the databases hold times.
int64_t wall_time_ns();
inline int64_t wall_time_of(Clock::time_point time) { return wall_time_ns() - Duration(Clock::now() - time).count(); }

}  // namespace entomb
