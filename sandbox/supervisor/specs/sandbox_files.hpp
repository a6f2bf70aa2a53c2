#pragma once

#include <memory>
#include <optional>

#include "core/base/locked_folder.hpp"
#include "core/base/user_namespace.hpp"
#include "core/text/units.hpp"

namespace entomb {

// A closed sandbox's files. They last as long as this does, and destroying it can block.
struct SandboxFiles {
  static constexpr size_t most_fds = 6;  // With a scratch folder.

  // What they hold of it. Unset if they are on disk.
  [[nodiscard]] std::optional<Size> memory() const;
  // Does `work` with the right to read these files, and those of every other sandbox, whatever their owners and modes.
  [[nodiscard]] Result<> as_owner(const Work& work) const;

  std::shared_ptr<const TemporaryFolder> scratch;  // If they are on disk.
  Fd mounts;                                       // Its mount namespace.
  Fd workspace;
  Fd home;
  Fd root;
};

}  // namespace entomb
