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
  if (++use.connections == 1 && listener_.on_new_entry) listener_.on_new_entry(use);
  if (!allowed) note_failure(use, denial);
  return use;
}

void Traffic::note_failure(NetworkUse& use, std::string reason) const {
  use.reason = std::move(reason);
  if (listener_.on_trouble) listener_.on_trouble(use);
}

void Traffic::note_turned_away(std::string why) {
  why_turned_away_ = std::move(why);
  if (listener_.on_limit) listener_.on_limit("connections");
}

void Traffic::report(JobResult& result) const {
  std::ranges::copy(uses_, std::back_inserter(result.network));
  if (!why_turned_away_.empty()) {
    result.limits_hit.emplace_back("connections");
    result.warnings.push_back("a connection was refused: " + why_turned_away_);
  }
  if (exceeded_) result.limits_hit.emplace_back("traffic");
}

bool Traffic::spend(uint64_t bytes, uint64_t& count) {
  if (bytes > left_) {
    exceeded_ = true;
    left_ = 0;
    if (listener_.on_limit) listener_.on_limit("traffic");
    return false;
  }
  left_ -= bytes;
  count += bytes;
  return true;
}

}  // namespace entomb
