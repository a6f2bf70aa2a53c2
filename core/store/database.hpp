#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>

#include "core/base/result.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace entomb {

// One connection to a SQLite file in WAL mode, for one thread at a time. A commit is on disk when it returns.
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
  static Result<std::unique_ptr<Database>> open(const std::string& path, std::span<const char* const> migrations);
  explicit Database(std::string path) : path_(std::move(path)) {}
  Database(const Database&) = delete;
  ~Database();

  // `sql` must be a literal: its statement is kept under its address.
  Result<> run(const char* sql, Values values = {}, const std::function<void(const Row&)>& on_row = {});
  // The first column of the last row, or 0.
  Result<int64_t> number(const char* sql, Values values = {});
  // Holds the write lock throughout, and rolls back on any error.
  Result<> transaction(const std::function<Result<>()>& body);

 private:
  Result<> script(const std::string& sql);
  Result<> migrate(std::span<const char* const> migrations);
  [[nodiscard]] Error failure() const;

  std::string path_;
  sqlite3* handle_ = nullptr;
  std::map<const char*, sqlite3_stmt*> statements_;
};

// Makes the state folder, private, if it is missing.
Result<> make_state_folder(const std::string& path);

// Nanoseconds since 1970, as the databases hold times.
int64_t wall_time_ns();

}  // namespace entomb
