#pragma once

#include "sandbox/system/system.hpp"

namespace entomb::launcher {

// Tells whether init's network namespace is still as it was when new. No job has CAP_NET_ADMIN there, so it can
// change the namespace only through sockets.
class NetworkState {
 public:
  // `self` is init's folder in /proc.
  explicit NetworkState(int self) : self_(self) {}

  // Before any job has run. If the state cannot be read whole, no namespace ever looks new.
  void remember();
  [[nodiscard]] bool looks_new();
  // A socket can outlive its job in another's queue, and so can every file in its own queue.
  [[nodiscard]] bool has_no_socket();
  // The files belong to one namespace, and keep it alive.
  void close_files();

 private:
  // Every packet shows in `dev`. The rest is what sockets can leave without sending one: counters of failed attempts
  // and of route lookups, cached routes, and flow labels, which carry chosen bytes past their owner's death.
  static constexpr std::array names{"net/dev",       "net/snmp",          "net/snmp6",
                                    "net/netstat",   "net/ip6_flowlabel", "net/rt6_stats",
                                    "net/sctp/snmp", "net/xfrm_stat",     "net/fib_triestat"};

  // Hands `take` the state piece by piece, while it returns true. Returns whether it took all.
  template <class Take>
  bool read_state(const Take& take);
  [[nodiscard]] bool belongs_to_job() const;

  int self_;
  std::array<Fd, names.size()> files_;
  Fd sockets_;
  std::string_view when_new_;
};

}  // namespace entomb::launcher
