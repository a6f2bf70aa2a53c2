#pragma once

#include <optional>
#include <string>

#include "core/text/json.hpp"

// A running job's figures, rounded for a glance. The JSON has them exactly.
namespace entomb::cli {

// Unset if the member is missing or null.
std::optional<double> figure(const json::value& job, std::string_view name);

// "0.3s", "42s", "3m05s", "2h10m" or "3d04h".
std::string rounded_time(double nanoseconds);
// "512B", "1.5K", "38M" or "2.0G", in binary units.
std::string rounded_size(double bytes);

// These are empty where the job has no such figure.
std::string time_cell(const json::value& job, std::string_view name);
std::string size_cell(const json::value& job, std::string_view name);
std::string last_output_cell(const json::value& job);

}  // namespace entomb::cli
