#pragma once

#include "core/net/address.hpp"

namespace entomb {

// A DNS query with one question (RFC 1035). c-ares, which makes the supervisor's own lookups, can write no answer.
class DnsQuery {
 public:
  enum class Type : uint16_t { a = 1, aaaa = 28 };  // It may be any other.
  enum class Status : uint8_t { found = 0, server_failure = 2, no_such_name = 3, not_implemented = 4 };

  // Unset if it is no such query.
  static std::optional<DnsQuery> read(std::string_view message);

  // Its labels, joined by dots. They may hold any bytes.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Type type() const { return type_; }
  // `address` must be of the type that was asked for. No resolver is to keep the answer.
  [[nodiscard]] std::string answer(Status status, const std::optional<Address>& address = {}) const;

 private:
  uint16_t id_ = 0;
  std::string question_;  // As it came.
  std::string name_;
  Type type_ = Type::a;
};

}  // namespace entomb
