#include "ring/proxy/traffic.hpp"

#include <algorithm>

namespace entomb {

NetworkUse& Traffic::note(const std::string& target, const std::string& denial) {
  const bool allowed = denial.empty();
  const auto find = [&](const std::string& name) {
    return std::ranges::find_if(uses_,
                                [&](const NetworkUse& use) { return use.allowed == allowed && use.target == name; });
  };
  const bool full = std::ranges::count(uses_, allowed, &NetworkUse::allowed) >= std::ptrdiff_t{most_listed};
  const std::string name = full && find(target) == uses_.end() ? "(others)" : target;
  const auto found = find(name);
  NetworkUse& use = found != uses_.end()
                        ? *found
                        : uses_.emplace_back(NetworkUse{.target = name, .allowed = allowed, .reason = denial});
  ++use.connections;
  if (listener_) listener_(use);
  return use;
}

bool Traffic::spend(uint64_t bytes, uint64_t& count) {
  if (bytes > left_) {
    exceeded_ = true;
    left_ = 0;
    return false;
  }
  left_ -= bytes;
  count += bytes;
  return true;
}

}  // namespace entomb
