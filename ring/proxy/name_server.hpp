#pragma once

#include "core/net/dns.hpp"
#include "ring/proxy/gateway.hpp"

namespace entomb {

// Answers a sandbox's DNS queries. A name that no rule allows does not exist, and is not looked up.
class NameServer {
 public:
  using Reply = std::function<void(const std::string& message)>;

  explicit NameServer(Gateway& gateway) : gateway_(gateway) {}

  // It may reply at once, later or never.
  void answer(std::string_view message, const Reply& reply);

 private:
  static constexpr size_t most_lookups = 256;  // At once.

  void look_up(const DnsQuery& query, const std::string& name, const Reply& reply);
  std::string answer_with(const DnsQuery& query, const std::string& name, bool has_ipv6);
  void note_failure(const DnsQuery& query, const std::string& name, const std::string& reason, bool is_denial);

  Gateway& gateway_;
  size_t lookups_ = 0;
  std::optional<Ticket> fds_;  // For the resolver, while there are lookups.
  std::optional<std::pair<std::string, DnsQuery::Type>> last_failure_;
  Lifeline lifeline_;
};

}  // namespace entomb
