#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/base/result.hpp"
#include "sandbox/supervisor/cgroups/cgroup_location.hpp"

namespace entomb {

// The fix for a cgroup that Entomb may not write to, on this host.
std::string how_to_get_a_group(const std::string& own_group, bool v2);

// A cgroup v2 group that hands its controllers down to groups that Entomb makes in it. v2 allows no process in such a
// group, so the supervisor steps aside into a leaf, and steps back when this is destroyed.
class Delegation {
 public:
  // Takes $ENTOMB_CGROUP if it is set, else the process's own group, else a new scope from systemd. An error
  // has the fix.
  static Result<std::unique_ptr<Delegation>> obtain(const CgroupTables& tables);
  explicit Delegation(std::string folder) : folder_(std::move(folder)) {}
  Delegation(const Delegation&) = delete;
  ~Delegation();

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] bool has(std::string_view controller) const;
  // Passes the controllers on to the children of a group in folder().
  [[nodiscard]] Result<> enable_in(const std::string& group) const;

 private:
  static Result<std::unique_ptr<Delegation>> take(const std::string& folder);
  static Result<std::unique_ptr<Delegation>> take_new_scope(CgroupTables tables);
  Result<> step_aside();

  std::string folder_;
  std::vector<std::string> controllers_;
  bool step_back_ = false;
};

}  // namespace entomb
