#include "cli/operator/figures.hpp"

#include "core/base/format.hpp"
#include "core/store/database.hpp"

namespace entomb::cli {

std::optional<double> figure(const json::value& job, std::string_view name) {
  const json::value* const value = job.as_object().if_contains(name);
  if (value == nullptr || !value->is_number()) return std::nullopt;
  return value->to_number<double>();
}

std::string rounded_time(double nanoseconds) {
  constexpr int64_t minute = 60;
  constexpr int64_t hour = 60 * minute;
  constexpr int64_t day = 24 * hour;
  const auto seconds = static_cast<int64_t>(nanoseconds / 1e9);
  if (seconds < 10) return formatted("{:.1f}s", std::max(nanoseconds, 0.0) / 1e9);
  if (seconds < minute) return formatted("{}s", seconds);
  if (seconds < hour) return formatted("{}m{:02}s", seconds / minute, seconds % minute);
  if (seconds < day) return formatted("{}h{:02}m", seconds / hour, seconds % hour / minute);
  return formatted("{}d{:02}h", seconds / day, seconds % day / hour);
}

std::string rounded_size(double bytes) {
  std::string_view units = "BKMGT";
  for (; bytes >= 1024 && units.size() > 1; units.remove_prefix(1)) bytes /= 1024;
  return formatted("{:.{}f}{}", bytes, bytes < 10 && units[0] != 'B' ? 1 : 0, units[0]);
}

std::string time_cell(const json::value& job, std::string_view name) {
  const auto time = figure(job, name);
  return time ? rounded_time(*time) : "";
}

std::string size_cell(const json::value& job, std::string_view name) {
  const auto size = figure(job, name);
  return size ? rounded_size(*size) : "";
}

std::string last_output_cell(const json::value& job) {
  const auto time = figure(job, "last_output_ns");
  return time ? rounded_time(static_cast<double>(wall_time_ns()) - *time) + " ago" : "";
}

}  // namespace entomb::cli
