#pragma once

#include "core/base/fd.hpp"
#include "core/base/result.hpp"

namespace entomb {

// The right to run a state folder's recorded jobs. One lock says that a supervisor lives; a second, which its
// launcher shares, that its jobs' processes may.
class StateLock {
 public:
  // Makes the folder if need be. Takes no lock yet.
  static Result<StateLock> open(const std::string& state);

  // Fails if another supervisor has the state, or if a dead one's processes are not gone within seconds.
  Result<> acquire();
  [[nodiscard]] Fd for_launcher() const;

 private:
  std::string state_;
  Fd supervisor_;
  Fd processes_;
};

}  // namespace entomb
