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

struct Membership {
  std::string controllers;
  std::string path;
};

// Lines are "ID:CONTROLLERS:PATH".
std::optional<Membership> find_in(std::string_view membership, std::string_view controller) {
  for (const std::string_view line : lines_with(membership, controller.empty() ? "::" : controller)) {
    const size_t first = line.find(':') + 1;
    const size_t second = line.find(':', first);
    const std::string_view controllers = line.substr(first, second - first);
    if (lists(controllers, controller))
      return Membership{std::string(controllers), std::string(line.substr(second + 1))};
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

bool CgroupTables::uses_v1() const { return find_in(membership, "memory") || find_in(membership, "pids"); }

std::optional<std::string> CgroupTables::own_group(std::string_view controller) const {
  const auto own = find_in(membership, controller);
  if (!own) return std::nullopt;
  const std::string& path = own->path;
  std::optional<std::string> found;
  for (const std::string_view line : lines_with(mounts, controller.empty() ? " - cgroup2 " : " - cgroup ")) {
    if (line.find(controller) == std::string_view::npos) continue;
    const auto words = split(line, ' ');
    const std::string root = unescape(words.at(3));
    if ((!controller.empty() && !lists(words.back(), controller)) || !is_within(path, root)) continue;
    const std::string beneath = root == "/" ? path : path.substr(root.size());
    found = unescape(words.at(4)) + (beneath == "/" ? "" : beneath);  // A later mount covers an earlier one.
  }
  return found;
}

std::string CgroupTables::mount_options(std::string_view controller) const {
  const auto own = find_in(membership, controller);
  if (!own) return {};
  // If these differ from the first mount's, the kernel logs a warning each time.
  for (const std::string_view line : lines_with(mounts, " - cgroup ")) {
    const std::string_view present = line.substr(line.rfind(' ') + 1);
    if (!lists(present, controller)) continue;
    std::string options = own->controllers;
    for (const char* flag : {"noprefix", "xattr", "cpuset_v2_mode", "favordynmods"}) {
      if (lists(present, flag)) options += formatted(",{}", flag);
    }
    return options;
  }
  return own->controllers;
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
