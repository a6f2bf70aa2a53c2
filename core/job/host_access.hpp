#pragma once

#include <functional>
#include <string>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"

namespace entomb {

// Opens the host paths that a request names. With a guard, it judges the file that was really reached, so neither a
// link nor a rename leads out of what was granted.
class HostAccess {
 public:
  enum class Use { input, mount, scratch, repo, credential, image, preload };
  // Is given a path without links. Must be safe to call from any thread.
  using Guard = std::function<bool(Use, const std::string& path)>;

  HostAccess() = default;
  explicit HostAccess(Guard guard) : guard_(std::move(guard)) {}

  [[nodiscard]] Result<Fd> open(Use use, const std::string& path, int flags) const;

 private:
  Guard guard_;
};

// The path, without links, of an open file.
std::string path_of(const Fd& file);

}  // namespace entomb
