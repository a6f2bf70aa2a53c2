#pragma once

#include "sandbox/init/witness/clue_book.hpp"
#include "sandbox/init/witness/filter_verdict.hpp"

namespace entomb::launcher {

// For a command with `explain`, answers one call that waits on its filter's `listener`, exactly as the usual filters
// would have. If there is a `book`, what the command is denied is noted there.
void answer_call(const Fd& listener, UsualFilters usual, ClueBook* book);

}  // namespace entomb::launcher
