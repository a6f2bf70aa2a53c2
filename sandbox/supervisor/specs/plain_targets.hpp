#pragma once

#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// Blocks. Beside an image or a cache, init follows no link to a mount point. So this gives each target the path that
// the root's own links, such as /bin, lead to. `image` is the image's folder, if there is one.
Result<> make_targets_plain(const Fd& image, std::vector<SandboxSpec::Attachment>& attachments);

}  // namespace entomb
