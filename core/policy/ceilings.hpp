#pragma once

#include "core/policy/policy.hpp"

namespace entomb {

// A request whose limits are the highest that the grants allow.
Request ceilings_of(const Grants& grants, RequestKind kind);

// A limit that the caller asked for may not pass its ceiling, which is its default unless the policy
// sets one. A limit that came from a default or a verb is lowered to a ceiling that the policy sets.
Result<> apply_ceilings(const GivenRequest& asked, RequestKind kind, const Grants& grants, Request& request);

}  // namespace entomb
