#pragma once

#include "core/policy/principal.hpp"

namespace entomb {

// The grants from which an open sandbox has taken something, so that a reload can tell whether it takes one back.
class UsedGrants {
 public:
  // `needs` are the caller's own: what a verb adds needs no grant. `limits` are those that the sandbox got.
  UsedGrants(Principal opener, const std::vector<Need>& needs, Limits limits);

  // The sandbox now has these rules, which the policy of that moment has granted.
  void note_rules(std::vector<std::string> allow) { changed_rules_ = std::move(allow); }
  // Fails if `now`, the same principal under a later policy, has lost any of them.
  [[nodiscard]] Result<> check_kept(const Principal& now) const;
  // Under the policy that let the sandbox be opened.
  [[nodiscard]] const Principal& opener() const { return opener_; }

 private:
  [[nodiscard]] Result<> check_list_kept(const Need& need, const Principal& now) const;
  [[nodiscard]] Result<> check_ceilings_kept(const Principal& now) const;

  Principal opener_;
  std::vector<Need> needs_;  // Of those that use a whole list, only the first for each grant.
  std::vector<std::string> changed_rules_;
  Limits limits_;
};

// For a principal whose open sandbox has something that the policy no longer gives it. `field` may be empty.
Error taken_back(const Principal& principal, std::string_view field, std::string_view advice);

}  // namespace entomb
