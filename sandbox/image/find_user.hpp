#pragma once

#include "core/job/request.hpp"
#include "core/layers/layer_stack.hpp"
#include "sandbox/supervisor/spawn/identity.hpp"
#include "sandbox/supervisor/specs/job_user.hpp"

namespace entomb {

// Who a sandbox's user is. `image` is null if its root is the host's, and `images_user` is that image's `User`. It
// blocks only if there is an image.
Result<JobUser> find_user(const Request& request, const LayerStack* image, const std::string& images_user,
                          const JobIdentity& identity);

}  // namespace entomb
