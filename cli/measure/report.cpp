#include "cli/measure/report.hpp"

#include <boost/algorithm/string/replace.hpp>

#include "cli/job/verdict_text.hpp"
#include "core/base/format.hpp"
#include "core/base/statistics.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

constexpr size_t least_runs_for_interval = 5;

std::string time_figure(double nanoseconds, double scale) {
  return scale >= 1e9 ? formatted("{:.3f} s", nanoseconds / 1e9) : formatted("{:.2f} ms", nanoseconds / 1e6);
}

struct Quantity {
  const char* label;
  const char* field;
  int64_t (*of)(const Usage&);
  std::string (*figure)(double value, double scale);
};

constexpr Quantity quantities[] = {
    {"wall", "wall_ns", [](const Usage& usage) { return usage.wall.count(); }, time_figure},
    {"cpu", "cpu_ns", [](const Usage& usage) { return (usage.user + usage.system).count(); }, time_figure},
    {"memory", "peak_memory_bytes", [](const Usage& usage) { return static_cast<int64_t>(usage.peak_memory.bytes); },
     [](double bytes, double) { return formatted("{:.1f} MiB", bytes / (1 << 20)); }}};

std::vector<double> sample_of(const Measured& measured, const Quantity& quantity) {
  std::vector<double> sample;
  for (const Measured::Run& run : measured.runs) {
    if (run.counts) sample.push_back(static_cast<double>(quantity.of(run.usage)));
  }
  return sample;
}

struct Comparison {
  Ratio ratio;
  bool has_interval;
};

std::optional<Comparison> compare(const Measured& measured, const Measured& first, const Quantity& quantity) {
  const auto sample = sample_of(measured, quantity);
  const auto base = sample_of(first, quantity);
  if (&measured == &first || sample.empty() || base.empty() || spread_of(base).least <= 0) return std::nullopt;
  return Comparison{ratio_of(sample, base), std::min(sample.size(), base.size()) >= least_runs_for_interval};
}

// A spreadsheet runs a cell that begins like a formula.
std::string csv_cell(const std::string& text) {
  const std::string shown = printable(text);
  const bool formula = !trim(shown).empty() && std::string_view("=+-@").find(trim(shown)[0]) != std::string_view::npos;
  return (formula ? "\"'" : "\"") + boost::replace_all_copy(shown, "\"", "\"\"") + "\"";
}

// Any punctuation could be markup, and a backslash makes it text.
std::string markdown_cell(const std::string& text) {
  std::string cell;
  for (const char character : printable(text)) {
    if (std::string_view("\\`*_{}[]<>()#!|~&$:@").find(character) != std::string_view::npos) cell += '\\';
    cell += character;
  }
  return cell;
}

}  // namespace

std::string measures_as_text(const std::vector<Measured>& all) {
  std::string text;
  bool has_figures = false;
  for (const Measured& measured : all) {
    text += formatted("{}\n", printable(measured.contestant.name));
    for (const Quantity& quantity : quantities) {
      const auto sample = sample_of(measured, quantity);
      if (sample.empty()) continue;
      has_figures = true;
      const Spread spread = spread_of(sample);
      const auto figure = [&](double value) { return quantity.figure(value, spread.median); };
      text += formatted("  {:<7}{:>11} +- {:<10} ({} to {})", quantity.label, figure(spread.median),
                        figure(spread.deviation), figure(spread.least), figure(spread.most));
      if (const auto versus = compare(measured, all.front(), quantity)) {
        text += formatted("  {:.2f}x the first", versus->ratio.estimate);
        if (versus->has_interval) text += formatted(" (95%: {:.2f} to {:.2f})", versus->ratio.low, versus->ratio.high);
      }
      text += "\n";
    }
  }
  if (!has_figures) return text;
  return text +
         formatted("Median +- median absolute deviation, of {} each.\n", counted(all.front().runs.size(), "run"));
}

json::object measures_as_json(const std::vector<Measured>& all) {
  json::array commands;
  for (const Measured& measured : all) {
    const auto as_text = [](const std::string& text) { return is_utf8(text) ? text : printable(text); };
    json::object entry{{"command", as_text(measured.contestant.command)}, {"name", as_text(measured.contestant.name)}};
    json::object& parameters = entry["parameters"].emplace_object();
    for (const auto& [name, value] : measured.contestant.parameters) parameters[as_text(name)] = as_text(value);
    for (const Quantity& quantity : quantities) {
      const auto sample = sample_of(measured, quantity);
      json::value& summary = entry[quantity.field];
      if (sample.empty()) continue;
      const Spread spread = spread_of(sample);
      summary = json::object{{"median", spread.median},
                             {"deviation", spread.deviation},
                             {"min", spread.least},
                             {"max", spread.most},
                             {"outliers", spread.outliers}};
      const auto versus = compare(measured, all.front(), quantity);
      if (versus) summary.get_object()["ratio"] = versus->ratio.estimate;
      if (versus && versus->has_interval)
        summary.get_object()["ratio_interval"] = json::array{versus->ratio.low, versus->ratio.high};
    }
    json::array& runs = entry["runs"].emplace_array();
    for (const Measured::Run& run : measured.runs) {
      json::object& figures =
          runs.emplace_back(json::object{{"verdict", name_of(run.verdict)}, {"status", run.status}}).get_object();
      for (const Quantity& quantity : quantities) figures[quantity.field] = quantity.of(run.usage);
    }
    commands.push_back(std::move(entry));
  }
  return {{"version", 1}, {"commands", std::move(commands)}};
}

std::string measures_as_csv(const std::vector<Measured>& all) {
  std::string text = "command,run,verdict,status,wall_ns,cpu_ns,peak_memory_bytes\n";
  for (const Measured& measured : all) {
    for (size_t number = 0; const Measured::Run& run : measured.runs) {
      text += formatted("{},{},{},{}", csv_cell(measured.contestant.name), ++number, name_of(run.verdict), run.status);
      for (const Quantity& quantity : quantities) text += formatted(",{}", quantity.of(run.usage));
      text += "\n";
    }
  }
  return text;
}

std::string measures_as_markdown(const std::vector<Measured>& all) {
  std::string text = "| command | wall | cpu | memory | wall against the first |\n|---|--:|--:|--:|--:|\n";
  for (const Measured& measured : all) {
    text += formatted("| {} |", markdown_cell(measured.contestant.name));
    for (const Quantity& quantity : quantities) {
      if (const auto sample = sample_of(measured, quantity); !sample.empty()) {
        const Spread spread = spread_of(sample);
        text += formatted(" {} ± {}", quantity.figure(spread.median, spread.median),
                          quantity.figure(spread.deviation, spread.median));
      }
      text += " |";
    }
    const auto versus = compare(measured, all.front(), quantities[0]);
    text += versus ? formatted(" {:.2f}x |\n", versus->ratio.estimate) : " |\n";
  }
  return text;
}

std::string describe_failure(const JobResult& result) {
  const auto said = split(result.err.kept, '\n');
  return formatted("{}, status {}{}", name_of(result.verdict), exit_status(result),
                   said.empty() ? "" : ", " + quote(said.back()));
}

std::vector<std::string> warnings_about(const Measured& measured) {
  std::vector<std::string> warnings;
  warnings.reserve(measured.warnings.size());
  for (const std::string& warning : measured.warnings)
    warnings.push_back(formatted("{}: {}", quote(measured.contestant.name), printable(warning)));
  const auto walls = sample_of(measured, quantities[0]);
  if (const size_t failed = measured.runs.size() - walls.size()) {
    warnings.push_back(formatted("{}: {} of {} runs failed and are left out; the first: {}",
                                 quote(measured.contestant.name), failed, measured.runs.size(),
                                 measured.first_failure));
  }
  if (const size_t outliers = walls.size() < least_runs_for_interval ? 0 : spread_of(walls).outliers) {
    warnings.push_back(formatted("{}: {} in wall time; try a quieter machine, --cores or more --warmup",
                                 quote(measured.contestant.name), counted(outliers, "outlier")));
  }
  return warnings;
}

}  // namespace entomb::cli
