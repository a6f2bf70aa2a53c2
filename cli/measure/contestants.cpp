#include "cli/measure/contestants.hpp"

#include <boost/algorithm/string/split.hpp>
#include <charconv>
#include <cmath>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

constexpr size_t most_contestants = 1000;

using Parameters = std::map<std::string, std::string>;

Error too_many_contestants() {
  return make_error(ErrorCode::usage, "the parameters make more than {} commands", most_contestants);
}

Result<double> read_scan_number(const std::string& text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  if (error == std::errc() && end == text.data() + text.size() && std::abs(number) < 1e15) return number;
  return make_error(ErrorCode::usage, "--parameter-scan: {} is no number, such as 8 or 0.5", quote(text));
}

// The values have as many decimals as the start or the step.
Result<std::vector<std::string>> scan(const std::string& from, const std::string& to, const std::string& by) {
  ENTOMB_LET(const double first, read_scan_number(from));
  ENTOMB_LET(const double last, read_scan_number(to));
  ENTOMB_LET(const double step, read_scan_number(by));
  if (step <= 0 || last < first)
    return make_error(ErrorCode::usage, "--parameter-scan: it must go up, from MIN to MAX, in steps above 0");
  const double steps = std::floor((last - first) / step + 1e-9);
  if (steps >= most_contestants) return too_many_contestants();
  const auto decimals = [](const std::string& text) {
    return text.size() - std::min(text.find('.'), text.size() - 1) - 1;
  };
  std::vector<std::string> values(static_cast<size_t>(steps) + 1);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = formatted("{:.{}f}", first + static_cast<double>(i) * step, std::max(decimals(from), decimals(by)));
  return values;
}

Result<> multiply(std::vector<Parameters>& all, const std::string& name, const std::vector<std::string>& values) {
  if (all[0].contains(name)) return make_error(ErrorCode::usage, "the parameter {} is given twice", quote(name));
  if (all.size() * values.size() > most_contestants) return too_many_contestants();
  for (const Parameters& others : std::exchange(all, {})) {
    for (const std::string& value : values) all.emplace_back(others)[name] = value;
  }
  return success();
}

Result<std::vector<Parameters>> read_parameters(const Arguments& arguments) {
  std::vector<Parameters> all(1);
  const std::vector<std::string> lists = arguments.all("--parameter-list");
  for (size_t i = 0; i + 1 < lists.size(); i += 2) {
    std::vector<std::string> values;
    boost::split(values, lists[i + 1], [](char character) { return character == ','; });
    ENTOMB_TRY(multiply(all, lists[i], values));
  }
  const std::vector<std::string> scans = arguments.all("--parameter-scan");
  for (size_t i = 0; i + 2 < scans.size(); i += 3) {
    ENTOMB_LET(const auto values,
               scan(scans[i + 1], scans[i + 2], arguments.last("--parameter-step-size").value_or("1")));
    ENTOMB_TRY(multiply(all, scans[i], values));
  }
  return all;
}

// In one pass, so that a value is never taken for a further parameter.
std::string fill_in(std::string_view text, const Parameters& parameters) {
  std::string filled;
  while (!text.empty()) {
    const size_t end = text.starts_with('{') ? text.find('}') : std::string_view::npos;
    const auto found =
        end == std::string_view::npos ? parameters.end() : parameters.find(std::string(text.substr(1, end - 1)));
    filled += found != parameters.end() ? found->second : text.substr(0, 1);
    text.remove_prefix(found != parameters.end() ? end + 1 : 1);
  }
  return filled;
}

// A parameter that has no place in the name follows it.
std::string name_with(const std::string& name, const Parameters& parameters) {
  std::string filled = fill_in(name, parameters);
  for (const auto& [parameter, value] : parameters) {
    if (name.find("{" + parameter + "}") == std::string::npos) filled += formatted(" ({} = {})", parameter, value);
  }
  return filled;
}

// A flag that is given once for all commands, or once for each.
Result<std::string> value_for(const Arguments& arguments, const char* flag, size_t operand) {
  const std::vector<std::string> values = arguments.all(flag);
  if (values.size() <= 1) return values.empty() ? "" : values[0];
  if (values.size() == arguments.operands.size()) return values[operand];
  return make_error(ErrorCode::usage, "give {} once, or once for each command", flag);
}

}  // namespace

Result<std::vector<Contestant>> read_contestants(const Arguments& arguments) {
  ENTOMB_LET(const std::vector<Parameters> combinations, read_parameters(arguments));
  const std::vector<std::string>& commands = arguments.operands;
  if (combinations.size() > 1 && combinations.size() * commands.size() > most_contestants)
    return too_many_contestants();
  const std::vector<std::string> names = arguments.all("--command-name");
  if (names.size() > commands.size()) return make_error(ErrorCode::usage, "there are more names than commands");
  std::vector<Contestant> contestants;
  for (const Parameters& parameters : combinations) {
    for (size_t i = 0; i < commands.size(); ++i) {
      ENTOMB_LET(const std::string setup, value_for(arguments, "--setup", i));
      ENTOMB_LET(const std::string prepare, value_for(arguments, "--prepare", i));
      const std::string& name = i < names.size() ? names[i] : commands[i];
      Contestant& next =
          contestants.emplace_back(Contestant{name_with(name, parameters), fill_in(commands[i], parameters),
                                              fill_in(setup, parameters), fill_in(prepare, parameters), parameters});
      if (!arguments.has("--parameter-scan")) continue;
      next.scanned = arguments.all("--parameter-scan").front();
      Parameters others = parameters;
      others.erase(next.scanned);
      next.series = name_with(name, others);
    }
  }
  return contestants;
}

}  // namespace entomb::cli
