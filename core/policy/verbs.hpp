#pragma once

#include "core/policy/policy.hpp"

// Turns a request that names a verb into one with the operator's argv.
namespace entomb {

// Whether the verb lists this word in `accepts`.
bool accepts(const Verb& verb, std::string_view word);

// Fails if the caller gave a field or a parameter that the verb does not take. `whose` names the verb in the message.
Result<> check_accepted(const GivenRequest& asked, const Verb& verb, std::string_view whose);

// The verb's fields that this kind of request can have, with the caller's on top and the parameters filled in.
Result<GivenRequest> apply_verb(const GivenRequest& asked, RequestKind kind, const Verb& verb);

// A verb's mounts, scratch folder, network, variables and waivers need no grant, so no other command may borrow them.
// This fails unless the sandbox is one that the verb could have had as a job. `opened_with` is null if it has no verb.
Result<> check_verb_fits(const std::string& name, const Verb& verb, const Verb* opened_with);

}  // namespace entomb
