#pragma once

#include "core/layers/layer_stack.hpp"
#include "sandbox/supervisor/specs/sandbox_spec.hpp"

namespace entomb {

// Blocks. Beside an image or a cache, init follows no link to a mount point. So this gives each target the path that
// the root's own links, such as /bin, lead to. `image` has no layers if the root is the host's.
Result<> make_targets_plain(const LayerStack& image, SandboxSpec& spec);

}  // namespace entomb
