#include "core/net/target.hpp"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <charconv>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

Error not_a_target(std::string_view problem) { return {"invalid_request", std::string(problem)}; }

Result<uint16_t> parse_port(std::string_view text) {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  if (error != std::errc() || end != text.end() || port == 0) return not_a_target("needs a port from 1 to 65535");
  return port;
}

Result<> check_host_name(const std::string& name) {
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos) {
    return not_a_target(
        "is no host name: use letters, digits, '-' and '.', the xn-- form of others, and '*.' only at the start");
  }
  const auto labels = split(name, '.');
  if (name.empty() || name.size() > 253 || join(labels, ".") != name ||
      std::ranges::any_of(labels, [](const std::string& label) { return label.size() > 63; })) {
    return not_a_target("is no host name: it, or a part of it, is empty or too long");
  }
  // Resolvers read 127.1, 0x7f000001 and 0177.0.0.1 as addresses.
  const std::string& last = labels.back();
  if (last.starts_with("0x") || last.find_first_not_of("0123456789") == std::string::npos) {
    return not_a_target("is no IPv4 address: write four decimal numbers, without leading zeros");
  }
  return success();
}

bool covers_host(const Rule& own, const Rule& rule) {
  const Target& target = rule.target;
  if (own.target.host == target.host) return own.beneath == rule.beneath;
  return own.beneath && !target.address && (own.target.host.empty() || target.host.ends_with("." + own.target.host));
}

}  // namespace

Result<Target> Target::parse(std::string_view text, uint16_t usual_port) {
  if (text.find('/') != std::string_view::npos) return not_a_target("must be HOST:PORT, without a scheme or a path");
  if (text.find_first_of(" ,") != std::string_view::npos)
    return not_a_target("holds a space or a comma; give each rule by itself");
  const size_t colon = text.ends_with(']') ? std::string_view::npos : text.rfind(':');
  std::string_view host = text.substr(0, colon);
  if (colon == std::string_view::npos && usual_port == 0) return not_a_target("needs a port, as in example.org:443");
  ENTOMB_LET(const uint16_t port, colon == std::string_view::npos ? usual_port : parse_port(text.substr(colon + 1)));

  if (host.find(':') != std::string_view::npos) {
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    const auto address = bracketed ? Address::parse(host.substr(1, host.size() - 2)) : std::nullopt;
    if (!address) return not_a_target("is no IPv6 address with a port, such as [2001:db8::1]:443");
    return at(*address, port);
  }
  if (host.ends_with('.')) host.remove_suffix(1);
  if (const auto address = Address::parse(host)) return at(*address, port);
  std::string name = boost::to_lower_copy(std::string(host), std::locale::classic());
  ENTOMB_TRY(check_host_name(name));
  return Target{std::move(name), port};
}

std::string Target::text() const {
  return address && !address->is_v4() ? formatted("[{}]:{}", host, port) : formatted("{}:{}", host, port);
}

Result<Rule> Rule::parse(std::string_view text) {
  if (text == "public") return Rule{.kind = Kind::every_public};
  if (text == "none") return Rule{.kind = Kind::nothing};
  if (text.starts_with("public:")) return not_a_target("takes no port: write public alone, which allows every port");
  const bool beneath = text.starts_with("*.");
  const bool has_any_port = text.ends_with(":*");
  text.remove_prefix(beneath ? 2 : 0);
  ENTOMB_LET(Target target,
             Target::parse(has_any_port ? formatted("{}1", text.substr(0, text.size() - 1)) : std::string(text)));
  if (beneath && target.address) return not_a_target("has '*.' before an address; that goes only before a name");
  if (has_any_port) target.port = 0;
  return Rule{std::move(target), beneath};
}

AllowList::AllowList(std::span<const std::string> rules) {
  for (const std::string& text : rules) {
    if (text == any_public_name) rules_.push_back({{"", 443}, true});
    auto rule = Rule::parse(text);
    if (!rule) continue;
    has_public_ |= rule.value().kind == Rule::Kind::every_public;
    if (rule.value().kind == Rule::Kind::target) rules_.push_back(std::move(rule.value()));
  }
}

bool AllowList::covers(const Rule& rule) const {
  if (rule.kind != Rule::Kind::target) return rule.kind == Rule::Kind::nothing || has_public_;
  return std::ranges::any_of(rules_,
                             [&](const Rule& own) { return own.has_port(rule.target.port) && covers_host(own, rule); });
}

bool AllowList::names_host(const std::string& name) const {
  const Rule wanted{{name}};
  return std::ranges::any_of(rules_, [&](const Rule& own) { return covers_host(own, wanted); });
}

bool AllowList::allows(const Target& target) const {
  if (names(target)) return true;
  return has_public_ && !target.is_loopback() && (!target.address || scope_of(*target.address) == Scope::global);
}

Result<std::vector<Address>> AllowList::reachable(const Target& target, const std::vector<Address>& addresses,
                                                  const IsHostsOwn& is_hosts_own) const {
  const bool is_named = names(target);
  std::vector<Address> open;
  std::ranges::copy_if(addresses, std::back_inserter(open), [&](const Address& address) {
    if (names(Target::at(address, target.port))) return true;
    return scope_of(address) == Scope::global && (is_named || !is_hosts_own(unwrapped(address)));
  });
  if (!open.empty() || addresses.empty()) return open;
  const Scope scope = scope_of(addresses[0]);
  return make_error(ErrorCode::denied, "it {} the {} address {}, which is not listed too",
                    target.address ? "is" : "resolves to", scope == Scope::global ? "host's own" : name_of(scope),
                    Target::at(addresses[0], target.port).text());
}

}  // namespace entomb
