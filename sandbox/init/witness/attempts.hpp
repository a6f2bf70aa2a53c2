#pragma once

#include <linux/seccomp.h>

#include "sandbox/init/witness/clue_book.hpp"

// Works out whether what a command is about to try will fail because of the sandbox. The command can change its memory
// and its files meanwhile, so what is found here is a hint, and never decides anything.
namespace entomb::launcher {

// For an open call that waits for init's answer.
void look_at_call(const seccomp_notif& call, ClueBook& book);

// Takes one DNS query, notes its name, and answers that there is none.
void refuse_lookup(const Fd& resolver, ClueBook& book);

}  // namespace entomb::launcher
