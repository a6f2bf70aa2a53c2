#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/text/units.hpp"
#include "sandbox/supervisor/specs/sandbox_files.hpp"

namespace entomb {

struct Checkout {
  std::shared_ptr<const SandboxFiles> files;  // The workspace of the job that fetched it.
  std::string commit;
  std::vector<std::string> warnings;
};

// Checkouts that are kept in memory for later jobs. Each counts for the principal that fetched it. When the cache is
// full, the principal that holds the most gives up the checkout that was used longest ago.
class CheckoutCache {
 public:
  CheckoutCache(Size capacity, size_t most_entries) : capacity_(capacity), most_entries_(most_entries) {}

  std::optional<Checkout> find(const std::string& key);
  void add(const std::string& key, const std::string& principal, const Checkout& checkout);
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    std::string key;
    std::string principal;
    Checkout checkout;
    uint64_t bytes;
  };

  // Does nothing, and returns false, unless the cache holds too much.
  bool evict_one();

  Size capacity_;
  size_t most_entries_;
  std::list<Entry> entries_;  // Last used first.
};

}  // namespace entomb
