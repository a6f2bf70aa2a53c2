#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace entomb {

// An IP address. IPv4 is held as mapped into IPv6, so that every spelling of an address is equal.
struct Address {
  std::array<uint8_t, 16> bytes{};

  // Dotted decimal in four parts, or IPv6 without brackets or a zone.
  static std::optional<Address> parse(std::string_view text);
  static Address from_v4(const void* four_bytes);

  [[nodiscard]] bool is_v4() const;
  // Four or sixteen, as a packet has them.
  [[nodiscard]] std::string_view own_bytes() const;
  [[nodiscard]] std::string text() const;
  auto operator<=>(const Address&) const = default;
};

// 127.0.0.1 and ::1.
std::vector<Address> loopback_addresses();

enum class Scope { global, loopback, private_use, link_local, reserved };

// The IPv4 address that an IPv6 one stands for, or else the address itself.
Address unwrapped(const Address& address);

// Where packets to the address end up. One that wraps an IPv4 address is judged by that.
Scope scope_of(const Address& address);
std::string_view name_of(Scope scope);

}  // namespace entomb
