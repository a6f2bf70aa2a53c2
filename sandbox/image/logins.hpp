#pragma once

#include "core/job/image_ref.hpp"
#include "sandbox/git/git_remote.hpp"

namespace entomb {

// The registry that a reference without a host means.
constexpr std::string_view usual_registry = "docker.io";

// Blocks. What `skopeo login` or `docker login` has stored for this image, in this user's own files. It has no secret
// if there is none. No credential helper is run.
Result<Credential> find_login(const ImageRef& image);

}  // namespace entomb
