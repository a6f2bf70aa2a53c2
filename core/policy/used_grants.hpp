#pragma once

#include "core/policy/policy.hpp"

namespace entomb {

// The grants from which an open sandbox has taken something, so that a reload can tell whether it takes one back.
class UsedGrants {
 public:
  // `asked` is the caller's own request: what a verb adds needs no grant. `limits` are those that the sandbox got.
  UsedGrants(Request asked, Limits limits);

  // Which entry of a list the sandbox needed is not known, so it needs them all.
  [[nodiscard]] bool are_kept(const Grants& earlier, const Grants& now) const;

 private:
  using List = std::vector<std::string> Grants::*;

  void use(List list);

  std::vector<List> lists_;
  std::set<Control> waivers_;
  bool root_;
  Limits limits_;
};

}  // namespace entomb
