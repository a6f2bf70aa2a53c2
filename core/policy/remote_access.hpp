#pragma once

#include "core/policy/policy.hpp"

namespace entomb {

// Gives the request's fetch and its pull the policy's credentials and addresses, where the caller names none. Returns
// the credentials that it gave.
std::vector<std::string> add_remote_access(Request& request, const Policy& policy);

}  // namespace entomb
