#pragma once

#include "core/policy/policy.hpp"

namespace entomb {

// A limit that the caller asked for in `submitted` may not pass its ceiling, which is its default unless the policy
// sets one. A limit that came from a default or a verb is lowered to a ceiling that the policy sets.
Result<> apply_ceilings(const json::object& submitted, const Grants& grants, Limits& limits);

}  // namespace entomb
