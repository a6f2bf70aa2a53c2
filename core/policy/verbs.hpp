#pragma once

#include "core/policy/principal.hpp"

// Turns a request that names a verb into one with the operator's argv. The principal must have been granted the verb.
namespace entomb {

// Fails unless the verb lists `word` in `accepts`. The denial is about `field`.
Result<> check_accepts(const Principal& principal, const std::string& verb, std::string_view word,
                       std::string_view field);

// The verb's fields that this kind of request can have, with the caller's on top and the parameters filled in. Fails if
// the caller gave a field or a parameter that the verb does not take.
Result<GivenRequest> apply_verb(const Principal& principal, const GivenRequest& asked, RequestKind kind);

// What a verb sets needs no grant, so no other command may borrow it. This fails unless the sandbox is one that the
// verb could have had as a job. `opened_with` is null if the sandbox has no verb.
Result<> check_verb_fits(const Principal& principal, const std::string& verb, const Verb* opened_with);

}  // namespace entomb
