#pragma once

#include "tests/combinations/entries.hpp"
#include "tests/server/server_test.hpp"

namespace entomb::test::combinations {

// Sends a combination to a server, once as it is and once for each finale, and returns what is wrong with the outcome.
// `folder` is the one that fixtures.sh has filled.
std::string try_combination(const Combination& combination, const Line& server, const std::string& folder);

}  // namespace entomb::test::combinations
