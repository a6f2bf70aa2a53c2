#pragma once

#include <functional>
#include <string>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"

// Folders that are locked for as long as their maker lives, so that what a dead process left can be told apart.
namespace entomb {

// The lock lasts while any copy of the fd is open.
Result<Fd> make_locked_folder(int parent, const std::string& name, mode_t mode);

// Calls `remove`, holding the lock, for each folder whose name begins with `prefix` and whose lock was free.
Result<> sweep_unlocked(int parent, std::string_view prefix,
                        const std::function<void(int folder, const std::string& name)>& remove);

// Removes a tree of any depth and with any modes and owners that a job can give, following no link. Nothing may be
// changing it.
Result<> remove_folder(int parent, const std::string& name);

// A private locked folder, removed with all that it holds when this is destroyed.
class TemporaryFolder {
 public:
  static Result<TemporaryFolder> make(Fd parent, std::string_view prefix);
  TemporaryFolder(TemporaryFolder&&) noexcept = default;
  ~TemporaryFolder();

  [[nodiscard]] int fd() const { return folder_.get(); }
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  TemporaryFolder(Fd parent, std::string name, Fd folder)
      : parent_(std::move(parent)), name_(std::move(name)), folder_(std::move(folder)) {}

  Fd parent_;
  std::string name_;
  Fd folder_;
};

}  // namespace entomb
