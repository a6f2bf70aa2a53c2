#pragma once

#include <memory>

#include "core/base/locked_folder.hpp"

namespace entomb {

// A closed sandbox's files. They last as long as this does, and destroying it can block.
struct SandboxFiles {
  std::shared_ptr<const TemporaryFolder> scratch;  // If they are on disk.
  Fd mounts;                                       // Its mount namespace.
  Fd workspace;
  Fd home;
};

}  // namespace entomb
