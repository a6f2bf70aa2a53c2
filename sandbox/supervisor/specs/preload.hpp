#pragma once

#include "sandbox/supervisor/specs/file_access.hpp"

namespace entomb {

// Blocks. Brings the request's `preload` files into the page cache. The kernel charges a page to whoever reads it
// first, so these then count against no job.
Result<> preload(const Request& request, const FileAccess& file_access);

}  // namespace entomb
