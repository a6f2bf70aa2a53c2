#pragma once

#include <memory>

#include "core/policy/advice.hpp"
#include "core/policy/policy.hpp"

namespace entomb {

// A name, with what one version of the policy grants it. Every need is judged here. Safe to use from any thread.
class Principal {
 public:
  using List = std::vector<std::string> Grants::*;

  // On a server without a policy, where all is granted but there are no verbs.
  static Principal unrestricted(std::string name) { return {nullptr, std::move(name), nullptr}; }
  // For a caller that a gateway passes on to such a server. It gets no host path and no network.
  static Principal guest(std::string name);
  // Fails if no entry of the policy applies to the name.
  static Result<Principal> in(std::shared_ptr<const Policy> policy, std::string name);

  // A path must be one without links.
  [[nodiscard]] bool has(Grant grant, const std::string& value) const;
  [[nodiscard]] Result<> demand(const Need& need) const;
  // Names the field, the principal and the line of policy that would grant the need. It repeats nothing of the policy.
  [[nodiscard]] Error denial(const Need& need) const;

  // Says how to grant the need, or how to give a list this item as it stands.
  [[nodiscard]] std::string advice_on(const Need& need) const;
  [[nodiscard]] std::string advice_on_item(Grant grant, const std::string& item) const;
  [[nodiscard]] PolicyPlace place_of(std::string_view key) const;

  // The list whose items give this grant. Null if a single setting does.
  static List list_for(Grant grant);

  [[nodiscard]] const std::string& name() const { return name_; }
  // Only for a verb that it has been granted.
  [[nodiscard]] const Verb& verb(const std::string& name) const { return policy_->verbs.at(name); }
  [[nodiscard]] bool is_guest() const;
  // Both are null if it is unrestricted.
  [[nodiscard]] const std::shared_ptr<const Policy>& policy() const { return policy_; }
  [[nodiscard]] const Grants* grants() const { return grants_; }

 private:
  Principal(std::shared_ptr<const Policy> policy, std::string name, const Grants* grants)
      : policy_(std::move(policy)), name_(std::move(name)), grants_(grants) {}

  std::shared_ptr<const Policy> policy_;
  std::string name_;
  const Grants* grants_;  // Lies in `policy_`.
};

}  // namespace entomb
