#pragma once

#include "tests/combinations/entries.hpp"

// Which combinations are tried. They all come from the table of fields.
namespace entomb::test::combinations {

using Combinations = std::vector<Combination>;

// Each of these holds every pair of fields. A pair that is refused, or in which one field hides the other, is a
// combination of its own. With `most` above 2 the others are packed into sets of about that many fields.
Combinations pairs_in_a_job(size_t most);
Combinations pairs_with_a_partner(size_t most);  // One or both of the fields are the partner's.
Combinations pairs_in_a_sandbox(size_t most);

// Those that entries.toml lists as `remembered`.
Combinations remembered_sets();

// Sets of 3 to 16 fields, in jobs, partners and sandboxes. Most of them must run.
Combinations sample_of_larger_sets(uint64_t seed, size_t count);

}  // namespace entomb::test::combinations
