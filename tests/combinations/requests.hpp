#pragma once

#include "tests/combinations/entries.hpp"

namespace entomb::test::combinations {

// One run of a combination: its entries with their placeholders filled in, and the requests that they make.
struct Run {
  struct Setting {
    std::string folder;
    uint64_t set;                // It differs from one combination to the next.
    std::optional<Item> finale;  // The item whose finale ends this run.
    double patience = 1;         // It multiplies the finale's times.
  };
  Run(const Combination& combination, const Setting& setting);

  std::map<Item, json::object> entries;
  json::object finale;
  json::object request;  // Of the job, with its partner's, or of the sandbox.
  json::object command;  // Only for a sandbox.
};

}  // namespace entomb::test::combinations
