#include "cli/doctor/findings.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

constexpr const char* status_names[] = {"", "ok", "missing", "untested"};

}  // namespace

Findings::Findings() {
  for (const char* name : {"kernel", "io_uring", "locked_memory", "file_descriptors", "system_calls", "user_namespace",
                           "pid_namespace", "mount_namespace", "network_namespace", "ipc_namespace", "uts_namespace",
                           "cgroup_namespace", "proc", "seccomp", "memory", "pids", "workspace", "files"}) {
    all_.push_back({name});
  }
  all_.insert(all_.end(), {{"cpu", "--cpu"},
                           {"cpus", "--cpus"},
                           {"overlay", "--overlay"},
                           {"proxy", "--allow"},
                           {"interception", "a network for programs that use no proxy"},
                           {"git", "--repo"},
                           {"open_sandbox", "open"},
                           {"terminal", "-t"},
                           {"explain", "--explain"},
                           {"image", "--image"},
                           {"users", "users other than root, in a sandbox with --user"},
                           {"store", "storing images and caches"},
                           {"pull", "image pull"},
                           {"warm", "--warm-python"},
                           {"default_job"}});
}

size_t Findings::index_of(std::string_view name) const {
  const auto found = std::ranges::find(all_, name, &Finding::name);
  require(found != all_.end(), "the doctor has no such check");
  return static_cast<size_t>(found - all_.begin());
}

void Findings::settle(Finding finding) {
  Finding& entry = all_[index_of(finding.name)];
  finding.only_for = entry.only_for;
  if (entry.status == Status::open) entry = std::move(finding);
}

void Findings::ok(std::string_view name, std::string detail) {
  settle({.name = std::string(name), .status = Status::ok, .detail = std::move(detail)});
}

void Findings::missing(std::string_view name, Lack lack) {
  settle({.name = std::string(name), .status = Status::missing, .lack = std::move(lack)});
}

void Findings::untested(std::string_view name, std::vector<std::string> needs) {
  settle({.name = std::string(name),
          .status = Status::untested,
          .detail = "needs " + join(needs, ", "),
          .needs = std::move(needs)});
}

void Findings::close(const std::vector<std::string>& needs) {
  for (const Finding& finding : all_) untested(finding.name, needs);
}

bool Findings::is_open(std::string_view name) const { return all_[index_of(name)].status == Status::open; }

std::vector<std::string> Findings::lacking(const std::vector<std::string>& names) const {
  std::vector<std::string> found;
  for (const std::string& name : names) {
    const Finding& finding = all_[index_of(name)];
    for (const std::string& need : finding.status == Status::missing ? std::vector{name} : finding.needs) {
      if (std::ranges::count(found, need) == 0) found.push_back(need);
    }
  }
  return found;
}

bool Findings::healthy() const {
  return std::ranges::all_of(all_,
                             [](const Finding& one) { return one.status == Status::ok || !one.only_for.empty(); });
}

std::string Findings::as_text() const {
  std::string text;
  for (const Finding& finding : all_) {
    const bool is_missing = finding.status == Status::missing;
    text += formatted(
        "{:<19}{:<10}{}{}\n", finding.name, is_missing ? "MISSING" : status_names[static_cast<size_t>(finding.status)],
        printable(is_missing ? finding.lack.cause : finding.detail),
        is_missing && !finding.only_for.empty() ? formatted(" (only {} needs it)", finding.only_for) : "");
    if (!finding.lack.fix.empty()) text += formatted("{:<19}{:<10}{}\n", "", "fix:", printable(finding.lack.fix));
  }
  return text + (healthy() ? "\nThis host can run jobs.\n" : "\nThis host cannot run a default job.\n");
}

json::value Findings::as_json() const {
  json::array checks;
  for (const Finding& finding : all_) {
    checks.push_back(json::object{{"name", finding.name},
                                  {"status", status_names[static_cast<size_t>(finding.status)]},
                                  {"required", finding.only_for.empty()},
                                  {"detail", or_null(printable(finding.detail))},
                                  {"cause", or_null(printable(finding.lack.cause))},
                                  {"fix", or_null(printable(finding.lack.fix))},
                                  {"needs", json::array(finding.needs.begin(), finding.needs.end())}});
  }
  return json::object{{"version", 1}, {"ok", healthy()}, {"checks", std::move(checks)}};
}

}  // namespace entomb::cli
