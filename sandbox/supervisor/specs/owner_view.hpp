#pragma once

#include "core/base/fd.hpp"
#include "sandbox/supervisor/spawn/identity.hpp"

namespace entomb {

// A detached mount of an open folder, in which its owner's files belong to the job's user. It gives root's jobs what an
// ordinary user's have anyway. It needs CAP_SYS_ADMIN, and a file system with idmapped mounts.
// In an image that root owns, the other owners are the sandbox's users of those ids.
Result<Fd> mount_as_owner(const Fd& folder, const JobIdentity& identity, bool is_image);

}  // namespace entomb
