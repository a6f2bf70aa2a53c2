#include "ring/supervisor/job_queue.hpp"

#include <gtest/gtest.h>

namespace entomb {
namespace {

class JobQueues : public ::testing::Test {
 protected:
  void add_job(const Share& share, char name) { places_.emplace(name, queue_.add(share, name)); }
  void add_helper(const Share& share, char name) { places_.emplace(name, queue_.add_helper(share, name)); }
  // Returns their names, in order.
  std::string start_all(JobQueue<char>::Room room = {}) {
    std::string started;
    while (const char* next = queue_.next(room)) {
      started += *next;
      queue_.start(places_.at(started.back()));
    }
    return started;
  }

  JobQueue<char> queue_;
  std::map<char, JobQueue<char>::Place> places_;
};

TEST_F(JobQueues, HelpersGoBeforeTheirOwnJobsButTakeTurnsWithOtherShares) {
  add_job({"one"}, 'a');
  for (const char name : {'H', 'I'}) add_helper({"one"}, name);
  for (const char name : {'x', 'y'}) add_job({"two"}, name);
  EXPECT_EQ(start_all(), "HxIya");
  EXPECT_EQ(queue_.running_helpers(), 2U);
}

TEST_F(JobQueues, HelpersAndJobsPassEachOtherWhenOnlyOneHasRoom) {
  add_job({"one"}, 'a');
  add_helper({"two"}, 'H');
  EXPECT_EQ(start_all({.for_jobs = false}), "H");
  add_helper({"one"}, 'I');
  EXPECT_EQ(start_all({.for_helpers = false}), "a");
}

TEST_F(JobQueues, HelpersKeepToTheLatestCeilingButAreNotHeldBack) {
  add_job({"one", 1}, 'a');
  for (const char name : {'H', 'I'}) add_helper({"one", 9}, name);
  queue_.hold_back("one", true);
  EXPECT_EQ(start_all(), "H");
  queue_.remove(places_.at('H'));
  EXPECT_EQ(start_all(), "I");
  queue_.remove(places_.at('I'));
  EXPECT_EQ(start_all(), "");
  EXPECT_EQ(queue_.running_helpers(), 0U);
}

}  // namespace
}  // namespace entomb
