#pragma once

#include "core/job/image_ref.hpp"
#include "core/policy/policy.hpp"

namespace entomb {

// For `image`, `user`, `save` and `caches`. An image on the host is judged later, as any path is.
Result<> check_image_grants(const Request& request, const Grants& grants);
// For a stored name or a registry's image.
bool grants_image(const ImageRef& image, const Grants& grants);
Result<> check_cache_grant(const std::string& name, const Grants& grants);
Result<> check_save_grant(const std::string& name, const Grants& grants);

// Gives a pull the policy's credential and addresses, where the caller names none. Returns whether it gave a
// credential.
bool add_registry_access(Request& request, const Policy& policy);

}  // namespace entomb
