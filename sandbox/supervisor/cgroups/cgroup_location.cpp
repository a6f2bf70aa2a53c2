#include "sandbox/supervisor/cgroups/cgroup_location.hpp"

#include <algorithm>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

bool lists(std::string_view list, std::string_view controller) {
  const auto names = split(list, ',');
  return controller.empty() ? names.empty() : std::find(names.begin(), names.end(), controller) != names.end();
}

// A host can have thousands of mounts, so the other lines are not even split off.
std::vector<std::string_view> lines_with(std::string_view text, std::string_view part) {
  std::vector<std::string_view> lines;
  for (size_t at = text.find(part); at != std::string_view::npos;) {
    const size_t start = text.rfind('\n', at) + 1;
    const size_t end = text.find('\n', at);
    lines.push_back(text.substr(start, end - start));
    at = text.find(part, end);
  }
  return lines;
}

// Lines are "ID:CONTROLLERS:PATH".
std::optional<std::string> path_in(std::string_view membership, std::string_view controller) {
  for (const std::string_view line : lines_with(membership, controller.empty() ? "::" : controller)) {
    const size_t first = line.find(':') + 1;
    const size_t second = line.find(':', first);
    if (lists(line.substr(first, second - first), controller)) return std::string(line.substr(second + 1));
  }
  return std::nullopt;
}

// mountinfo writes a space or a backslash as \040 or \134.
std::string unescape(std::string text) {
  for (size_t at = text.find('\\'); at < text.size() && at + 3 < text.size(); at = text.find('\\', at + 1)) {
    text.replace(at, 4, 1, static_cast<char>(std::stoi(text.substr(at + 1, 3), nullptr, 8)));
  }
  return text;
}

}  // namespace

bool CgroupTables::uses_v1() const { return path_in(membership, "memory") || path_in(membership, "pids"); }

std::optional<std::string> CgroupTables::own_group(std::string_view controller) const {
  const auto path = path_in(membership, controller);
  if (!path) return std::nullopt;
  std::optional<std::string> found;
  for (const std::string_view line : lines_with(mounts, controller.empty() ? " - cgroup2 " : " - cgroup ")) {
    if (line.find(controller) == std::string_view::npos) continue;
    const auto words = split(line, ' ');
    const std::string root = unescape(words.at(3));
    if ((!controller.empty() && !lists(words.back(), controller)) || !is_within(*path, root)) continue;
    const std::string beneath = root == "/" ? *path : path->substr(root.size());
    found = unescape(words.at(4)) + (beneath == "/" ? "" : beneath);  // A later mount covers an earlier one.
  }
  return found;
}

std::optional<Error> turned_off_at_boot(std::string_view command_line, std::string_view controller) {
  constexpr std::string_view option = "cgroup_disable=";
  for (const std::string& word : split(trim(command_line), ' ')) {
    if (!word.starts_with(option) || !lists(word.substr(option.size()), controller)) continue;
    return make_error(ErrorCode::system, "the kernel was booted with {}", printable(word))
        .with_fix(formatted("take that off its command line and reboot. On a Raspberry Pi, whose firmware "
                            "adds it, put cgroup_enable={} in cmdline.txt",
                            controller));
  }
  return std::nullopt;
}

}  // namespace entomb
