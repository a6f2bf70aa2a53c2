#include "core/text/units.hpp"

#include <sched.h>
#include <strings.h>

#include <charconv>
#include <cmath>
#include <optional>
#include <set>
#include <span>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

struct Unit {
  const char* name;
  uint64_t factor;
};

constexpr uint64_t second = 1'000'000'000;

// to_string() takes the first that divides.
constexpr Unit time_units[] = {{"d", 86400 * second}, {"h", 3600 * second}, {"m", 60 * second}, {"s", second},
                               {"ms", 1'000'000},     {"us", 1000},         {"ns", 1},          {"", second},
                               {"min", 60 * second},  {"sec", second}};
constexpr Unit size_units[] = {
    {"TiB", 1ULL << 40}, {"GiB", 1 << 30}, {"MiB", 1 << 20},      {"KiB", 1 << 10}, {"B", 1},           {"", 1},
    {"T", 1ULL << 40},   {"G", 1 << 30},   {"M", 1 << 20},        {"K", 1 << 10},   {"Ti", 1ULL << 40}, {"Gi", 1 << 30},
    {"Mi", 1 << 20},     {"Ki", 1 << 10},  {"TB", 1000 * second}, {"GB", second},   {"MB", 1'000'000},  {"KB", 1000}};

std::optional<uint64_t> scale(std::string_view written, std::span<const Unit> units, uint64_t most) {
  const std::string text(trim(written));  // For this type of number, libstdc++ reads on to a NUL.
  const char* const last = text.data() + text.size();
  long double number = 0;  // Holds every 64-bit count exactly.
  const auto [end, error] = std::from_chars(text.data(), last, number);
  if (error != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;
  const std::string name(trim({end, last}));
  for (const Unit& unit : units) {
    if (::strcasecmp(name.c_str(), unit.name) != 0 || name.find('\0') != std::string::npos) continue;
    const long double value = number * unit.factor;
    if (value <= most) return static_cast<uint64_t>(std::llround(value));
  }
  return std::nullopt;
}

std::string in_largest_unit(uint64_t value, std::span<const Unit> units) {
  if (value == 0) return "0";
  const Unit* unit = units.data();
  while (value % unit->factor != 0) ++unit;
  return formatted("{}{}", value / unit->factor, unit->name);
}

}  // namespace

Result<Duration> parse_duration(std::string_view text) {
  if (const auto value = scale(text, time_units, second * 86400 * 3650)) return Duration(*value);
  return make_error(ErrorCode::invalid_request, "{} is not a duration up to ten years; write 500ms, 1.5s, 2m or 1h",
                    quote(text));
}

Result<Size> parse_size(std::string_view text) {
  if (const auto value = scale(text, size_units, 1ULL << 50)) return Size{*value};
  return make_error(ErrorCode::invalid_request, "{} is not a size up to 1024TiB; write 64K, 512MiB or 1.5GB",
                    quote(text));
}

Result<uint64_t> parse_count(std::string_view text) {
  const std::string_view digits = trim(text);
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), count);
  if (error == std::errc() && end == digits.end()) return count;
  return make_error(ErrorCode::invalid_request, "{} is not a whole number", quote(text));
}

Result<Cpus> parse_cpus(std::string_view text) {
  constexpr Unit whole[] = {{"", 1000}};
  // The kernel's least quota is a hundredth of its usual period.
  if (const auto value = scale(text, whole, 1'024'000); value >= 10) return Cpus{static_cast<uint32_t>(*value)};
  return make_error(ErrorCode::invalid_request, "{} is not a number of processors from 0.01 to 1024; write 2 or 0.5",
                    quote(text));
}

Result<std::vector<unsigned>> parse_cores(std::string_view text) {
  const Error invalid =
      make_error(ErrorCode::invalid_request, "{} is not a list of cores; write 2 or 0,2-3", quote(text));
  if (text.size() > 8192) return invalid;  // Each core by its own number takes half of that.
  std::set<unsigned> cores;
  for (const std::string& range : split(text, ',')) {
    const size_t dash = range.find('-');
    const auto first = parse_count(range.substr(0, dash));
    const auto last = dash == std::string::npos ? first : parse_count(range.substr(dash + 1));
    if (!first || !last || first.value() > last.value() || last.value() >= CPU_SETSIZE) return invalid;
    for (uint64_t core = first.value(); core <= last.value(); ++core) cores.insert(static_cast<unsigned>(core));
  }
  if (cores.empty()) return invalid;
  return std::vector<unsigned>(cores.begin(), cores.end());
}

std::string to_string(Duration duration) {
  return in_largest_unit(static_cast<uint64_t>(duration.count()), time_units);
}

std::string to_string(Cpus cpus) { return formatted("{}", cpus.thousandths / 1000.0); }
std::string to_string(Size size) {
  return size == unlimited_size ? "unlimited" : in_largest_unit(size.bytes, size_units);
}

}  // namespace entomb
