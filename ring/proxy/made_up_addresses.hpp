#pragma once

#include <map>

#include "core/net/address.hpp"

namespace entomb {

// The addresses that a sandbox has been given for names. Each stands for one name, so a connection is judged by that
// name, even if many share a server.
class MadeUpAddresses {
 public:
  // Past that, the half that was used longest ago is forgotten.
  static constexpr size_t most = 16'384;

  Address address_for(const std::string& name, bool as_ipv6);
  // Null if it has not been given out.
  const std::string* name_at(const Address& address);

 private:
  struct Entry {
    std::string name;
    uint64_t last_use = 0;
  };
  void forget_older_half();

  std::map<uint16_t, Entry> entries_;
  std::map<std::string, uint16_t> numbers_;
  uint64_t uses_ = 0;
};

}  // namespace entomb
