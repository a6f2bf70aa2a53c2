#pragma once

#include <atomic>
#include <deque>
#include <random>

#include "tests/server/server_test.hpp"
#include "tests/soak/troubles.hpp"

namespace entomb::test {

// One principal's part of the mixed load. It checks every result, and cancels some jobs. Each has a thread of its own.
class Tenant {
 public:
  Tenant(Line line, std::span<const Trouble> work, uint64_t seed);

  // Opens its two sandboxes, runs `count` jobs and commands with `at_once` of them under way, and closes those.
  void run_round(uint64_t count, size_t at_once);
  // Leaves nothing to chance, so that every store and template is in use afterwards.
  void run_each_once();

  std::atomic<uint64_t> ended = 0;
  std::map<std::string, uint64_t> verdicts;

 private:
  struct Running {
    const Trouble* trouble;
    bool may_be_cancelled;
  };

  Document call_and_wait(const std::string& method, const std::string& params);
  void start_one();
  void start_call(const Trouble& trouble);
  void call_unchecked(const std::string& method, const std::string& id);
  void take(const Document& message);

  Line line_;
  std::span<const Trouble> work_;
  std::mt19937_64 random_;
  std::discrete_distribution<size_t> pick_;
  size_t in_order_ = 0;  // How many of the next jobs are not picked at random.
  std::string sandbox_;
  std::string machine_;
  int calls_ = 0;
  std::map<int64_t, Running> running_;  // By call.
  std::deque<std::string> to_cancel_;   // Ids.
  size_t unchecked_calls_ = 0;
};

}  // namespace entomb::test
