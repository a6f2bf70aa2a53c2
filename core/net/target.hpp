#pragma once

#include <functional>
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

// One target, or with "*." before it, every name beneath that one. With "*" as its port, that is 0 here.
struct Rule {
  enum class Kind {
    target,
    every_public,  // "public"
    nothing,       // "none", which gives a sandbox a network whose rules come later.
  };
  Target target;
  bool beneath = false;
  Kind kind = Kind::target;

  static Result<Rule> parse(std::string_view text);
  [[nodiscard]] bool has_port(uint16_t port) const { return target.port == 0 || target.port == port; }
};

class AllowList {
 public:
  // No request or policy can say this. It is for a pull, which a registry sends on to its token and storage servers.
  static constexpr std::string_view any_public_name = "*:443";
  using IsHostsOwn = std::function<bool(const Address&)>;

  // Text that is no rule allows nothing.
  explicit AllowList(std::span<const std::string> rules);

  // Whether one rule here allows all that `rule` does. "public" covers no other, since a rule that names a host also
  // reaches the addresses of this one.
  [[nodiscard]] bool covers(const Rule& rule) const;
  // Whether a rule other than "public" allows it. The second is for any port.
  [[nodiscard]] bool names(const Target& target) const { return covers({target}); }
  [[nodiscard]] bool names_host(const std::string& name) const;
  [[nodiscard]] bool has_public() const { return has_public_; }
  // reachable() still has to judge its addresses.
  [[nodiscard]] bool allows(const Target& target) const;
  // Of the addresses of an allowed target, those that it may be reached at. If there is none, says why.
  [[nodiscard]] Result<std::vector<Address>> reachable(const Target& target, const std::vector<Address>& addresses,
                                                       const IsHostsOwn& is_hosts_own) const;
  // Those that have a target.
  [[nodiscard]] const std::vector<Rule>& rules() const { return rules_; }

 private:
  std::vector<Rule> rules_;
  bool has_public_ = false;
};

}  // namespace entomb
