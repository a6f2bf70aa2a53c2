#pragma once

#include "core/policy/principal.hpp"

namespace entomb {

// Opens only what the principal is granted, and what the operator has chosen for it: the places that the request's verb
// names, and `credentials`. `request` has its verb filled in. Resolving the verb's paths blocks.
HostAccess access_for(Principal principal, const Request& request, std::vector<std::string> credentials);

// Blocks. Fails only if a path of the request itself is denied. A missing one is the job's own trouble.
Result<> check_own_paths(Request& request, const HostAccess& access);

}  // namespace entomb
