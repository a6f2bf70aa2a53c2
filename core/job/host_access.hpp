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
  enum class Use { input, mount, scratch, repo, credential, image, preload, stored_image };
  // Judges `reached`, which is a path without links, or for a stored image one of its names. Its error may repeat only
  // `named`, which is how that was asked for. Must be safe to call from any thread.
  using Guard = std::function<Result<>(Use, const std::string& reached, const std::string& named)>;

  HostAccess() = default;
  explicit HostAccess(Guard guard) : guard_(std::move(guard)) {}

  [[nodiscard]] Result<Fd> open(Use use, const std::string& path, int flags) const;
  [[nodiscard]] Result<> check_stored_image(const std::string& name) const {
    return guard_ ? guard_(Use::stored_image, name, name) : success();
  }
  [[nodiscard]] bool grants_stored_image(const std::string& name) const { return check_stored_image(name).has_value(); }

 private:
  Guard guard_;
};

// The path, without links, of an open file.
std::string path_of(const Fd& file);

}  // namespace entomb
