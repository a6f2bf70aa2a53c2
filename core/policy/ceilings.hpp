#pragma once

#include "core/policy/principal.hpp"

namespace entomb {

// A request whose limits are the highest that the grants allow.
Request ceilings_of(const Grants& grants, RequestKind kind);

// A limit that the caller asked for may not pass its ceiling, which is its default unless the policy
// sets one. A limit that came from a default or a verb is lowered to a ceiling that the policy sets.
Result<> apply_ceilings(const GivenRequest& asked, RequestKind kind, const Principal& principal, Request& request);

// Says how to raise the principal's ceiling to the limit that `request` has in this field.
std::string advise_ceiling(const Principal& principal, const RequestField& field, const Request& request);

}  // namespace entomb
