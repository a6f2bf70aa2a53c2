#pragma once

#include <optional>

#include "core/base/fd.hpp"
#include "core/net/address.hpp"
#include "ring/loop/loop.hpp"
#include "ring/proxy/inside.hpp"

namespace entomb {

// Connects to the first of some addresses that answers.
class Dialer {
 public:
  // Gets a non-blocking socket, in a later turn of the loop. It may destroy the dialer.
  using Receiver = std::function<void(Result<Fd>)>;

  // With `only`, it connects from those sockets, and never from one of the host's.
  Dialer(Loop& loop, std::vector<Address> addresses, uint16_t port, Receiver receiver,
         std::optional<Inside::Sockets> only = {});

 private:
  void try_next(int last_error);

  Loop& loop_;
  std::vector<Address> addresses_;
  uint16_t port_;
  Receiver receiver_;
  std::optional<Inside::Sockets> only_;
  size_t tried_ = 0;
  Fd socket_;
  Pending connected_;
  Pending patience_;
};

}  // namespace entomb
