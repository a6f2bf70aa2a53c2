#pragma once

#include "cli/arguments.hpp"

namespace entomb::cli {

// One command to measure, with its parameters filled in.
struct Contestant {
  std::string name;
  std::string command;
  std::string setup;  // Empty if there is none, as is the next.
  std::string prepare;
  std::map<std::string, std::string> parameters;
  std::string series;   // Its name before the parameter of a scan is filled in.
  std::string scanned;  // That parameter. Both are empty without a scan.
};

// Each operand, with each combination of the parameters' values.
Result<std::vector<Contestant>> read_contestants(const Arguments& arguments);

}  // namespace entomb::cli
