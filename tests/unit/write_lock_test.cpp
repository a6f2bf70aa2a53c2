#include "core/store/write_lock.hpp"

#include <gmock/gmock.h>
#include <sqlite3.h>

#include <future>

#include "core/base/file_lock.hpp"
#include "core/base/files.hpp"
#include "core/base/locked_folder.hpp"
#include "core/store/database.hpp"

namespace entomb {
namespace {

struct WriteLocks : ::testing::Test {
  TemporaryFolder folder =
      std::move(TemporaryFolder::make(std::move(open_at(AT_FDCWD, "/tmp", O_RDONLY).value()), "entomb.locks.").value());
  std::string path = "/tmp/" + folder.name() + "/db";
};

TEST_F(WriteLocks, HolderThatMakesProgressIsWaitedFor) {
  WriteLock holder = std::move(WriteLock::open(path).value());
  WriteLock waiter = std::move(WriteLock::open(path).value());
  ASSERT_TRUE(holder.acquire(nullptr));
  auto waited = std::async(std::launch::async, [&] { return waiter.acquire(nullptr); });
  for (std::chrono::seconds held{}; held <= lock_patience; ++held) {
    EXPECT_EQ(waited.wait_for(std::chrono::seconds(1)), std::future_status::timeout);
    holder.show_progress();
  }
  holder.release();
  EXPECT_TRUE(waited.get());
}

TEST_F(WriteLocks, AnotherProgramsTransactionFailsWritesButNoRead) {
  const std::array migrations{"CREATE TABLE t (x)"};
  const auto database = std::move(Database::open(path, migrations).value());
  sqlite3* shell = nullptr;
  ASSERT_EQ(sqlite3_open(path.c_str(), &shell), SQLITE_OK);
  ASSERT_EQ(sqlite3_exec(shell, "BEGIN IMMEDIATE", nullptr, nullptr, nullptr), SQLITE_OK);
  // If each of these waited, the test would pass its time limit.
  for (int i = 0; i < 40; ++i) EXPECT_FALSE(database->run("INSERT INTO t VALUES (1)"));
  EXPECT_EQ(database->number("SELECT count(*) FROM t").value(), 0);
  sqlite3_close(shell);
  EXPECT_TRUE(database->run("INSERT INTO t VALUES (1)"));
}

}  // namespace
}  // namespace entomb
