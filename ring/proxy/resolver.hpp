#pragma once

#include <map>

#include "core/net/address.hpp"
#include "ring/loop/loop.hpp"

struct ares_channeldata;

namespace entomb {

// Looks names up as the host is set to, in /etc/hosts and by DNS, without blocking. No search domain is added to a
// name. Answers are kept for as long as their server allows, up to a minute.
class Resolver {
 public:
  // On success there is at least one address. A name that does not exist is `not_found`.
  // Called in a later turn of the loop, unless the resolver is gone by then.
  using Receiver = std::function<void(Result<std::vector<Address>>)>;

  explicit Resolver(Loop& loop) : loop_(loop) {}
  Resolver(const Resolver&) = delete;
  ~Resolver();

  void resolve(const std::string& name, Receiver receiver);

 private:
  struct Lookup;
  struct Watch {
    bool reads = false;
    bool writes = false;
    Pending readable;
    Pending writable;
  };

  struct Known {
    std::vector<Address> addresses;
    Clock::time_point until;
  };
  static constexpr size_t most_known = 256;

  void finish(const std::string& name, const Result<std::vector<Address>>& addresses, Duration lifetime);
  // Returns c-ares's status.
  int open();
  void process(int readable, int writable);
  void arm();
  void answer(Receiver receiver, Result<std::vector<Address>> addresses);

  Loop& loop_;
  ares_channeldata* channel_ = nullptr;
  std::map<int, Watch> sockets_;
  std::map<std::string, std::vector<Receiver>> waiting_;  // By name.
  std::map<std::string, Known> known_;
  std::vector<std::pair<Receiver, Result<std::vector<Address>>>> answers_;
  Pending timeout_;
  Pending delivery_;
};

}  // namespace entomb
