#pragma once

#include <span>
#include <vector>

#include "core/base/result.hpp"
#include "core/net/address.hpp"

namespace entomb {

// A host and a port, in the one spelling that all others have been reduced to.
struct Target {
  std::string host;  // A name in lower case without a final dot, or the address as text.
  uint16_t port = 0;
  std::optional<Address> address;

  // "HOST:PORT", with IPv6 in brackets. The port may be left out if there is a `usual_port`.
  static Result<Target> parse(std::string_view text, uint16_t usual_port = 0);
  static Target at(const Address& address, uint16_t port) { return {address.text(), port, address}; }

  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool is_loopback() const {
    return address ? scope_of(*address) == Scope::loopback : host == "localhost";
  }
  bool operator==(const Target&) const = default;
};

// One target, or with "*." before it, every name beneath that one.
struct Rule {
  Target target;
  bool beneath = false;

  static Result<Rule> parse(std::string_view text);
};

class AllowList {
 public:
  // No request or policy can say this. It is for a pull, which a registry sends on to its token and storage servers.
  static constexpr std::string_view any_public_name = "*:443";

  // Text that is no rule allows nothing.
  explicit AllowList(std::span<const std::string> rules);

  // Whether one rule here allows all that `rule` does.
  [[nodiscard]] bool covers(const Rule& rule) const;
  [[nodiscard]] bool allows(const Target& target) const { return covers({target}); }
  // Of the addresses that an allowed name resolved to, those that are global or listed. If there is none, says why.
  [[nodiscard]] Result<std::vector<Address>> reachable(const Target& name, const std::vector<Address>& addresses) const;
  [[nodiscard]] const std::vector<Rule>& rules() const { return rules_; }

 private:
  std::vector<Rule> rules_;
};

}  // namespace entomb
