#pragma once

#include "sandbox/init/sandbox.hpp"
#include "sandbox/launcher/launcher.hpp"

// Makes and removes the cgroups of sandboxes.
namespace entomb::launcher {

// For an open sandbox or a resident init, the launcher must be in the host's mount namespace.
Try<> make_groups(const Host& host, Sandbox& sandbox);

// On v2, the leaf that every init lives in. Otherwise no fd.
Try<Fd> make_init_group(const Host& host);

// Removes the groups of sandboxes that have ended. The kernel can count a process in its group for a moment after it
// has been reaped, so a busy group is tried again.
class GroupRemover {
 public:
  explicit GroupRemover(const Host& host) : host_(host) {}
  void remove(uint64_t group);
  // Returns once the socket has something to read, or no group is busy any more.
  void retry_until_readable(int socket);

 private:
  const Host& host_;
  std::array<uint64_t, 256> busy_{};  // Any more stay until the launcher ends.
  size_t busy_count_ = 0;
};

// Tries a busy group again each millisecond.
void remove_all_groups(Host& host, int tries);

}  // namespace entomb::launcher
