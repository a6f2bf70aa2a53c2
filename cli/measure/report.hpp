#pragma once

#include "cli/measure/contestants.hpp"
#include "core/job/job_result.hpp"
#include "core/text/json.hpp"

namespace entomb::cli {

struct Measured {
  struct Run {
    Verdict verdict;
    int status;  // As `entomb run` would exit.
    Usage usage;
    bool counts;
  };
  Contestant contestant;
  std::vector<Run> runs;
  std::string first_failure;
  std::set<std::string> warnings;  // Of its jobs.
};

// Ratios are to the first command.
std::string measures_as_text(const std::vector<Measured>& all);
json::object measures_as_json(const std::vector<Measured>& all);
std::string measures_as_csv(const std::vector<Measured>& all);
std::string measures_as_markdown(const std::vector<Measured>& all);
std::vector<std::string> warnings_about(const Measured& measured);

// Its verdict, its status and its last words.
std::string describe_failure(const JobResult& result);

}  // namespace entomb::cli
