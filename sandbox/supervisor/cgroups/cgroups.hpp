#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/base/fd.hpp"
#include "core/job/request.hpp"
#include "sandbox/supervisor/cgroups/delegation.hpp"
#include "sandbox/supervisor/cgroups/total_memory.hpp"
#include "sandbox/wire/launcher.hpp"

namespace entomb {

// The controls that this host cannot enforce, each with its cause and its fix.
using MissingControls = std::map<Control, Error>;

// The supervisor's place in the host's cgroups, v1 or v2.
class Cgroups {
 public:
  struct Claim {
    std::vector<Fd> folders;  // Each locked for as long as any copy of its fd is open.
    wire::Hierarchies hierarchies;
    MissingControls missing;
    MemoryBound memory;
  };

  // `total_memory` is for all jobs together. See limit_total_memory().
  explicit Cgroups(std::optional<Size> total_memory = {}) : total_memory_(total_memory) {}

  // The part of claim() that must come while the supervisor has no child: on v2, obtaining a group to make others in.
  void locate();
  // After locate(). Makes a folder for one launcher's groups in each hierarchy that allows it, beneath the supervisor's
  // own group.
  Claim claim();

 private:
  void claim_v2(const std::string& name, Claim& claim);

  std::optional<Size> total_memory_;
  CgroupTables tables_;
  Result<std::unique_ptr<Delegation>> delegation_ = Error();  // On v2.
};

}  // namespace entomb
