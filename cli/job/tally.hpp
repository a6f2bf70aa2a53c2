#pragma once

#include <map>
#include <string>

#include "core/job/job_result.hpp"
#include "core/store/database.hpp"

namespace entomb::cli {

// Counts a batch's results, for its progress line and its summary.
class Tally {
 public:
  void add(const JobResult& result, uint64_t line);
  [[nodiscard]] bool all_succeeded() const { return failures_.empty(); }
  [[nodiscard]] std::string progress(size_t unfinished) const;
  [[nodiscard]] std::string summary() const;

 private:
  Clock::time_point start_ = Clock::now();
  uint64_t total_ = 0;
  uint64_t from_records_ = 0;
  uint64_t succeeded_ = 0;
  std::map<Verdict, uint64_t> failures_;
  uint64_t first_failed_line_ = UINT64_MAX;
  std::string first_error_;
};

}  // namespace entomb::cli
