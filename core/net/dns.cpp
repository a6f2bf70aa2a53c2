#include "core/net/dns.hpp"

#include "core/net/network_order.hpp"

namespace entomb {
namespace {

constexpr size_t dns_header_size = 12;
constexpr uint16_t internet_class = 1;

}  // namespace

std::optional<DnsQuery> DnsQuery::read(std::string_view message) {
  constexpr uint16_t response_and_opcode = 0xf800;
  constexpr size_t longest_label = 63;
  constexpr size_t longest_name = 253;
  if (message.size() < dns_header_size || (number_at<uint16_t>(message, 2) & response_and_opcode) != 0 ||
      number_at<uint16_t>(message, 4) != 1) {
    return std::nullopt;
  }
  DnsQuery query;
  std::string_view rest = message.substr(dns_header_size);
  while (!rest.empty() && rest[0] != 0) {
    const size_t size = number_at<uint8_t>(rest, 0);
    if (size > longest_label || size >= rest.size()) return std::nullopt;
    query.name_.append(query.name_.empty() ? "" : ".").append(rest.substr(1, size));
    rest.remove_prefix(1 + size);
  }
  constexpr size_t end_type_and_class = 5;
  if (rest.size() < end_type_and_class || query.name_.size() > longest_name) return std::nullopt;
  query.id_ = number_at<uint16_t>(message, 0);
  query.type_ = static_cast<Type>(number_at<uint16_t>(rest, 1));
  query.question_ =
      message.substr(dns_header_size, message.size() - dns_header_size - rest.size() + end_type_and_class);
  return query;
}

std::string DnsQuery::answer(Status status, const std::optional<Address>& address) const {
  constexpr uint16_t recursive_response = 0x8180;
  constexpr uint16_t name_of_question = 0xc000 | dns_header_size;
  const auto flags = static_cast<uint16_t>(recursive_response | static_cast<uint16_t>(status));
  const uint16_t answers = address ? 1 : 0;
  std::string message = in_network_order(id_, flags, uint16_t{1}, answers, uint32_t{0}) + question_;
  if (!address) return message;
  const std::string_view bytes = address->own_bytes();
  constexpr uint32_t seconds_to_keep = 0;
  message += in_network_order(name_of_question, static_cast<uint16_t>(type_), internet_class, seconds_to_keep,
                              static_cast<uint16_t>(bytes.size()));
  return message.append(bytes);
}

}  // namespace entomb
