#include "ring/proxy/name_server.hpp"

#include <algorithm>

#include "core/text/text.hpp"

namespace entomb {

void NameServer::answer(std::string_view message, const Reply& reply) {
  using enum DnsQuery::Status;
  const auto query = DnsQuery::read(message);
  if (!query) return;
  const auto target = Target::parse(query->name() + ":1");
  const std::string name = target ? target.value().host : printable(query->name());
  // Servers look their clients' addresses up, and go on without an answer.
  if (name.ends_with(".arpa")) return reply(query->answer(no_such_name));

  const bool is_name = target && !target.value().address;
  const Groups::Member* const member =
      is_name && gateway_.membership != nullptr ? gateway_.membership->find({name}) : nullptr;
  const bool is_listed = is_name && gateway_.allowed.names_host(name);
  if (member == nullptr && !is_listed && !(is_name && gateway_.allowed.has_public())) {
    note_failure(*query, name, "no rule allows that name, so it does not resolve", true);
    return reply(query->answer(no_such_name));
  }
  const bool wants_ipv4 = query->type() == DnsQuery::Type::a;
  if (!wants_ipv4 && query->type() != DnsQuery::Type::aaaa) return reply(query->answer(not_implemented));
  if (member != nullptr) return reply(query->answer(found, wants_ipv4 ? std::optional(member->address) : std::nullopt));
  if (gateway_.upstream && is_listed) return reply(answer_with(*query, name, false));  // Only that proxy may know it.
  look_up(*query, name, reply);
}

void NameServer::look_up(const DnsQuery& query, const std::string& name, const Reply& reply) {
  if (lookups_ == 0) fds_ = gateway_.places.take_fds();
  if (!fds_) {
    note_failure(query, name, "the supervisor has no file descriptors to look it up; raise its ulimit -n", false);
    return reply(query.answer(DnsQuery::Status::server_failure));
  }
  if (lookups_ >= most_lookups) return;  // The program will ask again.
  ++lookups_;
  gateway_.resolver.resolve(name, lifeline_.tie([this, query, name, reply](const Result<std::vector<Address>>& found) {
    if (--lookups_ == 0) fds_.reset();
    if (found) return reply(answer_with(query, name, !std::ranges::all_of(found.value(), &Address::is_v4)));
    note_failure(query, name, gateway_.why_unresolved(found.error()).message, false);
    const bool is_missing = found.error().is(ErrorCode::not_found);
    reply(query.answer(is_missing ? DnsQuery::Status::no_such_name : DnsQuery::Status::server_failure));
  }));
}

// Either address leads to all that the name has, so a program without IPv6 reaches a server that has nothing else.
std::string NameServer::answer_with(const DnsQuery& query, const std::string& name, bool has_ipv6) {
  const bool wants_ipv6 = query.type() == DnsQuery::Type::aaaa;
  if (wants_ipv6 && !has_ipv6) return query.answer(DnsQuery::Status::found);
  return query.answer(DnsQuery::Status::found, gateway_.made_up.address_for(name, wants_ipv6));
}

// One lookup is usually a query for each family, and counts once.
void NameServer::note_failure(const DnsQuery& query, const std::string& name, const std::string& reason,
                              bool is_denial) {
  const auto last = std::exchange(last_failure_, {});
  if (last && last->first == name && last->second != query.type()) return;
  last_failure_ = {name, query.type()};
  NetworkUse& use = gateway_.traffic.note(name, is_denial ? reason : "");
  if (!is_denial) gateway_.traffic.note_failure(use, reason);
}

}  // namespace entomb
