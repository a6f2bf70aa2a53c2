#include "core/net/address.hpp"

#include <arpa/inet.h>

#include <cstring>

namespace entomb {
namespace {

constexpr size_t v4_offset = 12;

struct Range {
  const char* first;
  unsigned bits;
  Scope scope;
};

// From IANA's registries of special-purpose addresses. The first match counts.
constexpr Range ranges[] = {
    {"0.0.0.0", 8, Scope::loopback},  // Linux connects 0.0.0.0 to the host itself.
    {"127.0.0.0", 8, Scope::loopback},
    {"10.0.0.0", 8, Scope::private_use},
    {"100.64.0.0", 10, Scope::private_use},
    {"172.16.0.0", 12, Scope::private_use},
    {"192.168.0.0", 16, Scope::private_use},
    {"198.18.0.0", 15, Scope::private_use},
    {"169.254.0.0", 16, Scope::link_local},
    {"168.63.129.16", 32, Scope::link_local},  // Azure's host agent, as seen from every machine there.
    {"192.0.0.0", 24, Scope::reserved},
    {"224.0.0.0", 3, Scope::reserved},
    {"0.0.0.0", 0, Scope::global},
    {"::", 127, Scope::loopback},
    {"fc00::", 7, Scope::private_use},
    {"fec0::", 10, Scope::private_use},
    {"fe80::", 10, Scope::link_local},
    {"2001::", 23, Scope::reserved},  // Teredo, among others.
    {"2000::", 3, Scope::global},
};

bool is_in(const Address& address, const char* first, unsigned bits) {
  const Address base = Address::parse(first).value_or(Address());
  if (base.is_v4()) bits += 8 * v4_offset;
  const unsigned whole = bits / 8;
  return std::memcmp(address.bytes.data(), base.bytes.data(), whole) == 0 &&
         (bits % 8 == 0 || (address.bytes[whole] ^ base.bytes[whole]) >> (8 - bits % 8) == 0);
}

}  // namespace

std::optional<Address> Address::parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  Address address;
  if (::inet_pton(AF_INET, terminated.c_str(), address.bytes.data()) == 1) return from_v4(address.bytes.data());
  if (::inet_pton(AF_INET6, terminated.c_str(), address.bytes.data()) == 1) return address;
  return std::nullopt;
}

Address Address::from_v4(const void* four_bytes) {
  Address address;
  address.bytes[10] = address.bytes[11] = 0xff;
  std::memcpy(&address.bytes[v4_offset], four_bytes, 4);
  return address;
}

bool Address::is_v4() const { return *this == from_v4(&bytes[v4_offset]); }

std::string_view Address::own_bytes() const {
  const std::string_view all(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return all.substr(is_v4() ? v4_offset : 0);
}

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> written{};
  return ::inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes[is_v4() ? v4_offset : 0], written.data(), written.size());
}

std::vector<Address> loopback_addresses() {
  return {Address::parse("127.0.0.1").value(), Address::parse("::1").value()};
}

Address unwrapped(const Address& address) {
  if (is_in(address, "64:ff9b::", 96)) return Address::from_v4(&address.bytes[v4_offset]);  // NAT64.
  if (is_in(address, "2002::", 16)) return Address::from_v4(&address.bytes[2]);             // 6to4.
  return address;
}

Scope scope_of(const Address& address) {
  const Address inner = unwrapped(address);
  for (const Range& range : ranges) {
    if (is_in(inner, range.first, range.bits)) return range.scope;
  }
  return Scope::reserved;
}

std::string_view name_of(Scope scope) {
  constexpr std::string_view names[] = {"global", "loopback", "private", "link-local", "reserved"};
  return names[static_cast<size_t>(scope)];
}

}  // namespace entomb
