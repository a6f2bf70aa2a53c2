// Runs at build time: writes out, as C++ arrays, the netlink messages that set up the interception of a sandbox's
// connections. docs/architecture.md says how it works. In the language of nft, the rules are:
//
//   chain leaving  { type filter hook output priority raw; policy drop;
//                    SYN mark != MARK notrack;  tcp accept;  notrack;  daddr LOOPBACK-or-OWN accept }
//   chain turning  { type nat hook output priority dstnat;  tcp mark MARK redirect to :CAPTURE_PORT }
//   chain arriving { type filter hook input priority filter;
//                    tcp but no SYN accept;  daddr NAME_SERVER udp dport 53 log drop;  not tcp accept;
//                    mark MARK accept;  daddr OWN accept;  daddr LOOPBACK socket-or-VISIT accept;  log drop }
//
// So only a connection that the supervisor has let through takes room in the kernel's table of connections.

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/netfilter_ipv4.h>
#include <linux/rtnetlink.h>

#include <fstream>
#include <span>
#include <vector>

#include "sandbox/wire/network.hpp"

namespace {

namespace wire = entomb::wire;
using Bytes = std::span<const uint8_t>;

constexpr const char* table_name = "entomb";
constexpr uint32_t loopback_device = 1;
// Init replaces these two with the sandbox's own.
constexpr wire::Ipv4 stand_in_for_address{198, 18, 0xad, 0xde};
constexpr uint32_t stand_in_for_mark = 0x4b52414d;

// Netlink messages, to be sent in one call.
class Messages {
 public:
  // Where the next message goes. Each is built there, in turn.
  char* next() {
    size_ += NLMSG_ALIGN(reinterpret_cast<const nlmsghdr*>(&bytes_.at(size_))->nlmsg_len);
    return &bytes_.at(size_);
  }

  void write(std::ostream& out, const char* name) {
    next();
    out << "inline constexpr std::array<uint8_t, " << size_ << "> " << name << "{";
    for (const char byte : std::span(bytes_).first(size_)) out << +static_cast<uint8_t>(byte) << ",";
    out << "};\n";
  }

 private:
  std::vector<char> bytes_ = std::vector<char>(size_t{1} << 16);
  size_t size_ = 0;
};

// It is added to the messages at the end of its statement.
class Rule {
 public:
  Rule(Messages& messages, const char* chain) : messages_(messages) {
    nftnl_rule_set_str(rule_, NFTNL_RULE_TABLE, table_name);
    nftnl_rule_set_str(rule_, NFTNL_RULE_CHAIN, chain);
  }
  Rule(const Rule&) = delete;
  ~Rule() {
    constexpr uint16_t flags = NLM_F_CREATE | NLM_F_APPEND;
    nftnl_rule_nlmsg_build_payload(nftnl_nlmsg_build_hdr(messages_.next(), NFT_MSG_NEWRULE, NFPROTO_INET, flags, 0),
                                   rule_);
    nftnl_rule_free(rule_);
  }

  Rule& protocol(uint8_t number, nft_cmp_ops is = NFT_CMP_EQ) { return meta(NFT_META_L4PROTO).compare(number, is); }
  Rule& marked(uint32_t mark, nft_cmp_ops is = NFT_CMP_EQ) { return meta(NFT_META_MARK).compare(mark, is); }
  Rule& to_port(uint16_t port) { return payload(NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2).compare(htons(port)); }

  // Of IPv6 if it has 16 bytes, and otherwise the start of an IPv4 address.
  Rule& to(Bytes address) {
    const bool is_ipv6 = address.size() == sizeof(wire::Ipv6);
    meta(NFT_META_NFPROTO).compare(is_ipv6 ? uint8_t{NFPROTO_IPV6} : uint8_t{NFPROTO_IPV4});
    const auto size = static_cast<uint32_t>(address.size());
    return payload(NFT_PAYLOAD_NETWORK_HEADER, is_ipv6 ? 24 : 16, size).compare(address.data(), size, NFT_CMP_EQ);
  }

  // A TCP packet that has SYN without ACK.
  Rule& opening(nft_cmp_ops is = NFT_CMP_EQ) {
    constexpr uint8_t syn = 0x02;
    constexpr uint8_t syn_and_ack = 0x12;
    constexpr uint8_t nothing = 0;
    protocol(IPPROTO_TCP).payload(NFT_PAYLOAD_TRANSPORT_HEADER, 13, 1);
    nftnl_expr* const mask =
        add("bitwise",
            {{NFTNL_EXPR_BITWISE_SREG, NFT_REG_1}, {NFTNL_EXPR_BITWISE_DREG, NFT_REG_1}, {NFTNL_EXPR_BITWISE_LEN, 1}});
    nftnl_expr_set(mask, NFTNL_EXPR_BITWISE_MASK, &syn_and_ack, 1);
    nftnl_expr_set(mask, NFTNL_EXPR_BITWISE_XOR, &nothing, 1);
    return compare(syn, is);
  }

  // Whatever is asked of the packet's socket, the rule ends if it has none.
  Rule& with_listener() {
    add("socket", {{NFTNL_EXPR_SOCKET_KEY, NFT_SOCKET_TRANSPARENT}, {NFTNL_EXPR_SOCKET_DREG, NFT_REG_1}});
    return *this;
  }

  void accept() { decide(NF_ACCEPT); }
  void leave_untracked() { add("notrack", {}); }

  void hold() {
    nftnl_expr_set_u16(add("log", {}), NFTNL_EXPR_LOG_GROUP, 0);
    decide(NF_DROP);
  }

  void redirect(uint16_t port) {
    const uint16_t value = htons(port);
    nftnl_expr_set(add("immediate", {{NFTNL_EXPR_IMM_DREG, NFT_REG_1}}), NFTNL_EXPR_IMM_DATA, &value, sizeof value);
    add("redir", {{NFTNL_EXPR_REDIR_REG_PROTO_MIN, NFT_REG_1}});
  }

 private:
  nftnl_expr* add(const char* name, std::initializer_list<std::pair<uint16_t, uint32_t>> settings) {
    nftnl_expr* const expression = nftnl_expr_alloc(name);
    for (const auto& [attribute, value] : settings) nftnl_expr_set_u32(expression, attribute, value);
    nftnl_rule_add_expr(rule_, expression);
    return expression;
  }

  Rule& meta(nft_meta_keys key) {
    add("meta", {{NFTNL_EXPR_META_KEY, key}, {NFTNL_EXPR_META_DREG, NFT_REG_1}});
    return *this;
  }

  Rule& payload(nft_payload_bases header, uint32_t offset, uint32_t size) {
    add("payload", {{NFTNL_EXPR_PAYLOAD_BASE, header},
                    {NFTNL_EXPR_PAYLOAD_OFFSET, offset},
                    {NFTNL_EXPR_PAYLOAD_LEN, size},
                    {NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1}});
    return *this;
  }

  Rule& compare(const void* value, uint32_t size, nft_cmp_ops is) {
    nftnl_expr_set(add("cmp", {{NFTNL_EXPR_CMP_SREG, NFT_REG_1}, {NFTNL_EXPR_CMP_OP, is}}), NFTNL_EXPR_CMP_DATA, value,
                   size);
    return *this;
  }
  template <class Number>
  Rule& compare(Number value, nft_cmp_ops is = NFT_CMP_EQ) {
    return compare(&value, sizeof value, is);
  }

  void decide(uint32_t verdict) {
    add("immediate", {{NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT}, {NFTNL_EXPR_IMM_VERDICT, verdict}});
  }

  Messages& messages_;
  nftnl_rule* rule_ = nftnl_rule_alloc();
};

constexpr std::array<uint8_t, 1> ipv4_loopback{127};
constexpr wire::Ipv6 ipv6_loopback{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
constexpr wire::Ipv6 link_local{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
constexpr std::array<Bytes, 2> loopback_addresses{ipv4_loopback, ipv6_loopback};
constexpr std::array<Bytes, 3> own_addresses{stand_in_for_address, wire::own_ipv6_address, link_local};

void add_table(Messages& messages) {
  nftnl_table* const table = nftnl_table_alloc();
  nftnl_table_set_str(table, NFTNL_TABLE_NAME, table_name);
  nftnl_table_nlmsg_build_payload(
      nftnl_nlmsg_build_hdr(messages.next(), NFT_MSG_NEWTABLE, NFPROTO_INET, NLM_F_CREATE, 0), table);
  nftnl_table_free(table);
}

void add_chain(Messages& messages, const char* name, const char* type, uint32_t hook, int priority, uint32_t policy) {
  nftnl_chain* const chain = nftnl_chain_alloc();
  nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, table_name);
  nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
  nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, type);
  nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
  nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, priority);
  nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, policy);
  nftnl_chain_nlmsg_build_payload(
      nftnl_nlmsg_build_hdr(messages.next(), NFT_MSG_NEWCHAIN, NFPROTO_INET, NLM_F_CREATE, 0), chain);
  nftnl_chain_free(chain);
}

// Every address is routed to the loopback. What is not TCP must not go there, or the sandbox would answer its own
// pings to the internet.
void add_leaving(Messages& messages) {
  constexpr const char* chain = "leaving";
  add_chain(messages, chain, "filter", NF_INET_LOCAL_OUT, NF_IP_PRI_RAW, NF_DROP);
  Rule(messages, chain).opening().marked(stand_in_for_mark, NFT_CMP_NEQ).leave_untracked();
  Rule(messages, chain).protocol(IPPROTO_TCP).accept();
  Rule(messages, chain).leave_untracked();
  for (const Bytes address : loopback_addresses) Rule(messages, chain).to(address).accept();
  for (const Bytes address : own_addresses) Rule(messages, chain).to(address).accept();
}

void add_turning(Messages& messages) {
  constexpr const char* chain = "turning";
  add_chain(messages, chain, "nat", NF_INET_LOCAL_OUT, NF_IP_PRI_NAT_DST, NF_ACCEPT);
  Rule(messages, chain).protocol(IPPROTO_TCP).marked(stand_in_for_mark).redirect(wire::interception_port);
}

// A loopback port at which the sandbox has no server may be one of the host's that a rule names.
void add_arriving(Messages& messages) {
  constexpr const char* chain = "arriving";
  add_chain(messages, chain, "filter", NF_INET_LOCAL_IN, NF_IP_PRI_FILTER, NF_ACCEPT);
  Rule(messages, chain).opening(NFT_CMP_NEQ).accept();
  Rule(messages, chain).protocol(IPPROTO_UDP).to(wire::name_server).to_port(53).hold();
  Rule(messages, chain).protocol(IPPROTO_TCP, NFT_CMP_NEQ).accept();
  Rule(messages, chain).marked(stand_in_for_mark).accept();
  for (const Bytes address : own_addresses) Rule(messages, chain).to(address).accept();
  for (const Bytes address : loopback_addresses) {
    Rule(messages, chain).to(address).with_listener().accept();
    Rule(messages, chain).to(address).marked(wire::mark_of_visits).accept();
  }
  Rule(messages, chain).hold();
}

Messages rules() {
  Messages messages;
  nftnl_batch_begin(messages.next(), 0);
  add_table(messages);
  add_leaving(messages);
  add_turning(messages);
  add_arriving(messages);
  nftnl_batch_end(messages.next(), 0);
  return messages;
}

template <class Header>
nlmsghdr* begin(Messages& messages, uint16_t type, uint16_t flags, const Header& header) {
  nlmsghdr* const message = mnl_nlmsg_put_header(messages.next());
  message->nlmsg_type = type;
  message->nlmsg_flags = NLM_F_REQUEST | flags;
  *static_cast<Header*>(mnl_nlmsg_put_extra_header(message, sizeof header)) = header;
  return message;
}

// Has each held packet sent to the socket at once.
Messages subscription() {
  Messages messages;
  nlmsghdr* const message = begin(messages, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, 0, nfgenmsg{});
  const nfulnl_msg_config_mode mode{.copy_range = htonl(2048), .copy_mode = NFULNL_COPY_PACKET};
  mnl_attr_put_u8(message, NFULA_CFG_CMD, NFULNL_CFG_CMD_BIND);
  mnl_attr_put(message, NFULA_CFG_MODE, sizeof mode, &mode);
  mnl_attr_put_u32(message, NFULA_CFG_QTHRESH, htonl(1));
  return messages;
}

// An address of the sandbox's own, and a default route to the loopback. A local route in IPv4 would let programs bind
// any address, and IPv6 takes no other kind there.
Messages routes(uint8_t family, Bytes address) {
  Messages messages;
  const auto bits = static_cast<uint8_t>(8 * address.size());
  const ifaddrmsg own{
      .ifa_family = family, .ifa_prefixlen = bits, .ifa_flags = IFA_F_NODAD, .ifa_index = loopback_device};
  mnl_attr_put(begin(messages, RTM_NEWADDR, NLM_F_CREATE, own), IFA_LOCAL, address.size(), address.data());
  const bool is_ipv4 = family == AF_INET;
  const rtmsg everywhere{.rtm_family = family,
                         .rtm_table = RT_TABLE_MAIN,
                         .rtm_protocol = RTPROT_STATIC,
                         .rtm_scope = is_ipv4 ? uint8_t{RT_SCOPE_LINK} : uint8_t{RT_SCOPE_UNIVERSE},
                         .rtm_type = is_ipv4 ? uint8_t{RTN_UNICAST} : uint8_t{RTN_LOCAL}};
  nlmsghdr* const route = begin(messages, RTM_NEWROUTE, NLM_F_CREATE, everywhere);
  mnl_attr_put_u32(route, RTA_OIF, loopback_device);
  mnl_attr_put(route, RTA_PREFSRC, address.size(), address.data());
  return messages;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  std::ofstream out(argv[1]);
  out << "#pragma once\n#include <array>\n#include <cstdint>\nnamespace entomb::interception_messages {\n";
  out << "inline constexpr std::array<uint8_t, 4> stand_in_for_address{";
  for (const uint8_t byte : stand_in_for_address) out << +byte << ",";
  out << "};\ninline constexpr uint32_t stand_in_for_mark = " << stand_in_for_mark << ";\n";
  rules().write(out, "rules");
  subscription().write(out, "subscription");
  routes(AF_INET, stand_in_for_address).write(out, "ipv4_routes");
  routes(AF_INET6, wire::own_ipv6_address).write(out, "ipv6_routes");
  out << "}\n" << std::flush;
  return out ? 0 : 1;
}
