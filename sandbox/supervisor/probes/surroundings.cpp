#include "sandbox/supervisor/probes/surroundings.hpp"

#include <algorithm>

#include "core/base/files.hpp"
#include "core/text/text.hpp"
#include "core/text/units.hpp"

namespace entomb::surroundings {
namespace {

std::string text_in(const std::string& path) {
  const auto text = read_file(path);
  return text ? std::string(trim(text.value())) : "";
}

}  // namespace

std::optional<uint64_t> sysctl(std::string name) {
  std::ranges::replace(name, '.', '/');
  const auto number = parse_count(text_in("/proc/sys/" + name));
  return number ? std::optional(number.value()) : std::nullopt;
}

std::string status_field(std::string_view status, std::string_view name) {
  for (const std::string& line : split(status, '\n')) {
    if (line.starts_with(std::string(name) + ":")) return std::string(trim(line.substr(name.size() + 1)));
  }
  return "";
}

std::string own_status(std::string_view name) { return status_field(text_in("/proc/self/status"), name); }

std::optional<std::string> apparmor_profile() {
  constexpr std::string_view enforcing = " (enforce)";
  const std::string label = text_in("/proc/self/attr/apparmor/current");
  if (!label.ends_with(enforcing)) return std::nullopt;
  return label.substr(0, label.size() - enforcing.size());
}

bool in_container() {
  const auto present = [](const char* path) { return ::access(path, F_OK) == 0; };
  const char* const cluster = ::secure_getenv("KUBERNETES_SERVICE_HOST");
  return std::ranges::any_of(std::array{"/.dockerenv", "/run/.containerenv", "/run/systemd/container"}, present) ||
         (cluster != nullptr && *cluster != '\0');
}

std::vector<std::string> mounts_beneath(const std::string& folder) {
  std::vector<std::string> points;
  for (const std::string& line : split(text_in("/proc/self/mountinfo"), '\n')) {
    const std::string point = split(line, ' ').at(4);
    if (point != folder && is_within(point, folder)) points.push_back(point);
  }
  return points;
}

}  // namespace entomb::surroundings
