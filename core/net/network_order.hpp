#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Numbers as packets have them, with the most significant byte first.
namespace entomb {

// The bytes must be there.
template <class Number>
Number number_at(std::string_view bytes, size_t offset) {
  Number number = 0;
  for (size_t i = 0; i < sizeof(Number); ++i)
    number = static_cast<Number>(number << 8 | static_cast<uint8_t>(bytes[offset + i]));
  return number;
}

template <class... Numbers>
std::string in_network_order(Numbers... numbers) {
  std::string bytes;
  const auto append = [&](auto number) {
    for (size_t i = sizeof number; i > 0; --i) bytes.push_back(static_cast<char>(number >> (8 * (i - 1))));
  };
  (append(numbers), ...);
  return bytes;
}

}  // namespace entomb
