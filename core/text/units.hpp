#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/result.hpp"

namespace entomb {

using Duration = std::chrono::nanoseconds;
using Clock = std::chrono::steady_clock;

struct Size {
  uint64_t bytes = 0;
  auto operator<=>(const Size&) const = default;
};

// A number of processors, which need not be whole.
struct Cpus {
  uint32_t thousandths = 0;
  auto operator<=>(const Cpus&) const = default;
};

constexpr Size kibibytes(uint64_t count) { return {count << 10}; }
constexpr Size mebibytes(uint64_t count) { return {count << 20}; }
constexpr Size gibibytes(uint64_t count) { return {count << 30}; }

// Only a stack can have this size, as `ulimit -s unlimited` gives it.
constexpr Size unlimited_size{UINT64_MAX};

// Seconds, or a number with one of ns, us, ms, s, m, h, d. At most ten years.
Result<Duration> parse_duration(std::string_view text);
// Bytes, or a number with a unit: K and KiB are binary, KB is decimal. At most 1 PiB.
Result<Size> parse_size(std::string_view text);
Result<uint64_t> parse_count(std::string_view text);
// "1.5", from 0.01 to 1024.
Result<Cpus> parse_cpus(std::string_view text);
// "0,2-3", sorted and without repeats.
Result<std::vector<unsigned>> parse_cores(std::string_view text);

// Exact, in the largest unit that divides the value. The parsers read these back.
std::string to_string(Duration duration);
std::string to_string(Size size);
std::string to_string(Cpus cpus);

}  // namespace entomb
