#include <algorithm>

#include "cli/commands.hpp"
#include "cli/operator/figures.hpp"
#include "cli/operator/moment.hpp"
#include "cli/operator/record_source.hpp"
#include "cli/option_flags.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

Result<std::vector<std::string>> read_choices(const Arguments& arguments, std::string_view flag,
                                              std::span<const std::string_view> known) {
  std::vector<std::string> chosen = split(join(arguments.all(flag), ","), ',');
  for (const std::string& word : chosen) {
    if (std::ranges::count(known, word) == 0)
      return make_error(ErrorCode::usage, "{}: unknown {}; the nearest is '{}'", flag, quote(word),
                        nearest(word, known));
  }
  return chosen;
}

// "NAME=VALUE", or "NAME" for any value.
bool has_label(const json::value& job, std::string_view wanted) {
  const size_t equals = wanted.find('=');
  const json::value* value = job.at("labels").as_object().if_contains(wanted.substr(0, equals));
  return value != nullptr && (equals == std::string_view::npos || value->as_string() == wanted.substr(equals + 1));
}

struct JobFilter {
  static Result<JobFilter> from(const Arguments& arguments) {
    JobFilter filter{.principal = arguments.last("--principal"),
                     .labels = arguments.all("--label"),
                     .only_failed = arguments.has("--failed")};
    ENTOMB_LET(filter.states, read_choices(arguments, "--status", job_state_names));
    ENTOMB_LET(filter.verdicts, read_choices(arguments, "--verdict", verdict_names));
    ENTOMB_TRY(read_flag(arguments, "--since", parse_moment, filter.since_ns));
    return filter;
  }

  [[nodiscard]] bool is_too_old(const json::value& job) const { return job.at("submitted_ns").as_int64() < since_ns; }

  [[nodiscard]] bool matches(const json::value& job) const {
    const auto is_among = [&](const std::vector<std::string>& chosen, std::string_view field) {
      return chosen.empty() || std::ranges::count(chosen, cell(job, field)) > 0;
    };
    const std::string verdict = cell(job, "verdict");
    const bool failed =
        verdict == "exited" ? job.at("exit_code").is_int64() && job.at("exit_code") != 0 : !verdict.empty();
    const bool has_error = !cell(job, "reason").empty();
    return (!principal || job.at("principal") == or_null(*principal)) && is_among(states, "state") &&
           is_among(verdicts, "verdict") && (failed || has_error || !only_failed) && !is_too_old(job) &&
           std::ranges::all_of(labels, [&](const std::string& label) { return has_label(job, label); });
  }

  std::optional<std::string> principal;
  std::vector<std::string> states;
  std::vector<std::string> verdicts;
  std::vector<std::string> labels;
  bool only_failed = false;
  int64_t since_ns = 0;
};

// Reads back from the newest job until it has `most`. Gives the oldest first.
Result<json::array> newest_matching(RecordSource& source, bool all, const JobFilter& filter, uint64_t most) {
  json::array found;
  JobQuery query{.newest = static_cast<int64_t>(std::min<uint64_t>(most, Records::page_size))};
  for (; found.size() < most; query.newest = Records::page_size) {
    ENTOMB_LET(json::array page, source.jobs(query, all));
    const bool is_last = std::ssize(page) < query.newest || filter.is_too_old(page.back());
    if (!is_last) query.before = page.front().at("number").as_int64();
    ENTOMB_TRY(add_activity(source, page));
    for (auto job = page.rbegin(); job != page.rend() && found.size() < most; ++job) {
      if (filter.matches(*job)) found.push_back(std::move(*job));
    }
    if (is_last) break;
  }
  std::reverse(found.begin(), found.end());
  return found;
}

Row row_of(const json::value& job) {
  std::vector<std::string> labels;
  for (const auto& [name, value] : job.at("labels").as_object())
    labels.push_back(std::string(name) + "=" + std::string(value.as_string()));
  const json::value& wall = job.at("wall_ns");
  return {cell(job, "id"),
          cell(job, "state"),
          cell(job, "step"),
          cell(job, "verdict"),
          job.at("exit_code").is_null() ? cell(job, "signal") : cell(job, "exit_code"),
          wall.is_null() ? "" : formatted("{:.3f}", wall.to_number<double>() / 1e9),
          time_cell(job, "age_ns"),
          time_cell(job, "cpu_ns"),
          size_cell(job, "memory_bytes"),
          size_cell(job, "disk_bytes"),
          last_output_cell(job),
          cell(job, "submitted_ns"),
          cell(job, "principal"),
          cell(job, "key"),
          join(labels, ","),
          cell(job, "command"),
          cell(job, "reason")};
}

}  // namespace

Result<int> ps_command(const Arguments& arguments) {
  uint64_t most = 1000;
  ENTOMB_TRY(read_flag(arguments, "--last", parse_count, most));
  ENTOMB_LET(const JobFilter filter, JobFilter::from(arguments));
  ENTOMB_LET(const auto source, RecordSource::open(arguments));
  const bool all = arguments.has("--all") || filter.principal;
  ENTOMB_LET(const json::array jobs, newest_matching(*source, all, filter, most));
  std::vector<Row> rows{{"ID", "STATE", "STEP", "VERDICT", "EXIT", "SECONDS", "AGE", "CPU", "MEMORY", "DISK",
                         "LAST OUTPUT", "SUBMITTED (UTC)", "PRINCIPAL", "KEY", "LABELS", "COMMAND", "REASON"}};
  for (const json::value& job : jobs) rows.push_back(row_of(job));
  drop_if_empty(rows, {"STEP", "AGE", "CPU", "MEMORY", "DISK", "LAST OUTPUT", "REASON"});
  ENTOMB_TRY(print(arguments.has("--json") ? json_line(jobs) : table(std::move(rows))));
  return 0;
}

}  // namespace entomb::cli
