#pragma once

#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// Blocks. Init makes mount points in a layer above the image, where a folder would hide a link such as /bin. So this
// gives each target the path that the image's links lead to. `root` is the image's folder.
Result<> resolve_targets_in_image(const Fd& root, std::vector<SandboxSpec::Attachment>& attachments);

}  // namespace entomb
