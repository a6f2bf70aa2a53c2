#include "cli/operator/top_screen.hpp"

#include <algorithm>
#include <cmath>

#include "cli/operator/figures.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

// Since the earlier figures or, without any, since the job's start.
std::optional<double> busy_cores(const json::value& now, const json::value* earlier) {
  const auto growth = [&](std::string_view name) {
    const bool counts = earlier != nullptr && figure(*earlier, "cpu_ns");
    return figure(now, name).value_or(0) - (counts ? figure(*earlier, name).value_or(0) : 0);
  };
  if (!figure(now, "cpu_ns") || growth("wall_ns") <= 0) return std::nullopt;
  return std::max(growth("cpu_ns"), 0.0) / growth("wall_ns");
}

std::string percent_text(double cores) { return formatted("{:.0f}%", 100 * cores); }

// A long name must not push the other columns off the screen.
std::string shortened(const std::string& text) {
  constexpr size_t longest = 20;
  if (text.size() <= longest) return text;
  const std::string start = text.substr(0, longest - 2);
  return start.substr(0, start.size() - unfinished_character(start)) + "..";
}

// The first line is a heading, and at least one more fits.
void append_what_fits(std::vector<std::string>& lines, std::vector<std::string> part, size_t room) {
  room = std::max<size_t>(room, 2);
  if (part.size() > room) {
    const size_t left_out = part.size() - room + 1;
    part.resize(room - 1);
    part.push_back(formatted("and {} more", left_out));
  }
  std::ranges::move(part, std::back_inserter(lines));
}

}  // namespace

void TopScreen::update(json::value stats, const json::array& activity) {
  stats_ = std::move(stats);
  const std::map<std::string, Job> before = std::exchange(jobs_, {});
  for (const json::value& now : activity) {
    const auto earlier = before.find(cell(now, "id"));
    jobs_[cell(now, "id")] = {now, busy_cores(now, earlier != before.end() ? &earlier->second.figures : nullptr)};
  }
}

std::vector<std::string> TopScreen::principals() const {
  struct Use {
    std::map<std::string, size_t> states;
    double cores = 0;
    double memory = 0;
    double disk = 0;
  };
  std::map<std::string, Use> uses;
  for (const auto& [id, job] : jobs_) {
    if (!cell(job.figures, "sandbox").empty()) continue;  // Its sandbox's figures include it.
    Use& use = uses[cell(job.figures, "principal")];
    ++use.states[cell(job.figures, "state")];
    use.cores += job.cores.value_or(0);
    use.memory += figure(job.figures, "memory_bytes").value_or(0);
    use.disk += figure(job.figures, "disk_bytes").value_or(0);
  }
  std::vector<std::pair<std::string, Use>> busiest(uses.begin(), uses.end());
  std::ranges::sort(busiest, {},
                    [](const auto& entry) { return std::pair(-std::round(100 * entry.second.cores), entry.first); });
  std::vector<Row> rows{{"PRINCIPAL", "RUNNING", "QUEUED", "OPEN", "CPU", "MEMORY", "DISK"}};
  for (auto& [principal, use] : busiest) {
    rows.push_back({shortened(principal), std::to_string(use.states["running"]), std::to_string(use.states["queued"]),
                    std::to_string(use.states["open"]), percent_text(use.cores), rounded_size(use.memory),
                    rounded_size(use.disk)});
  }
  return split(table(std::move(rows)), '\n');
}

std::vector<std::string> TopScreen::jobs() const {
  std::vector<const Job*> sorted;
  sorted.reserve(jobs_.size());
  for (const auto& [id, job] : jobs_) sorted.push_back(&job);
  std::ranges::sort(sorted, std::greater(), [](const Job* job) {
    return std::tuple(job->figures.at("step") != "queued", std::round(100 * job->cores.value_or(0)),
                      figure(job->figures, "age_ns"));
  });
  constexpr size_t shown_of_id = 8;
  std::vector<Row> rows{{"ID", "PRINCIPAL", "STEP", "AGE", "CPU", "MEMORY", "DISK", "LAST OUTPUT", "KEY", "COMMAND"}};
  for (const Job* job : sorted) {
    const json::value& figures = job->figures;
    const std::string sandbox = cell(figures, "sandbox").substr(0, shown_of_id);
    rows.push_back({cell(figures, "id").substr(0, shown_of_id), shortened(cell(figures, "principal")),
                    cell(figures, "step"), time_cell(figures, "age_ns"), job->cores ? percent_text(*job->cores) : "",
                    size_cell(figures, "memory_bytes"), size_cell(figures, "disk_bytes"), last_output_cell(figures),
                    shortened(cell(figures, "key")),
                    (sandbox.empty() ? "" : formatted("(in {}) ", sandbox)) + cell(figures, "command")});
  }
  drop_if_empty(rows, {"PRINCIPAL", "KEY"});
  return split(table(std::move(rows)), '\n');
}

std::vector<std::string> TopScreen::lines(size_t most) const {
  std::vector<std::string> all{
      formatted("{} of {} places in use, {} queued, {} open; up {}{}", cell(stats_, "running"),
                cell(stats_, "concurrency"), cell(stats_, "queued"), cell(stats_, "open_sandboxes"),
                rounded_time(1e9 * figure(stats_, "uptime_seconds").value_or(0)),
                stats_.at("draining") == 1 ? ", draining" : ""),
      ""};
  append_what_fits(all, principals(), most / 3);
  all.emplace_back();
  append_what_fits(all, jobs(), most - std::min(most, all.size()));
  all.resize(std::min(all.size(), most));
  return all;
}

}  // namespace entomb::cli
