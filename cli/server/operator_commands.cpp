// stats and audit.

#include <ctime>

#include "cli/commands.hpp"
#include "cli/server/client.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/store/records.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

// An object is a counter with one label; anything else is a gauge.
std::string prometheus_text(const json::object& stats) {
  std::string text;
  for (const auto& [key, value] : stats) {
    const std::string_view name = key;
    if (!value.is_object()) {
      text += formatted("# TYPE entomb_{0} gauge\nentomb_{0} {1}\n", name, json_text(value));
      continue;
    }
    text += formatted("# TYPE entomb_{}_total counter\n", name);
    for (const auto& [label, count] : value.get_object()) {
      text += formatted("entomb_{}_total{{{}={}}} {}\n", name, name.substr(0, name.size() - 1),
                        json_text(json::value(label)), json_text(count));
    }
  }
  return text;
}

std::string stats_table(const json::object& stats) {
  std::vector<Row> rows{{"NAME", "VALUE"}};
  for (const auto& [name, value] : stats) {
    if (!value.is_object()) rows.push_back({name, json_text(value)});
    if (!value.is_object()) continue;
    for (const auto& [label, count] : value.get_object())
      rows.push_back({std::string(name) + "." + std::string(label), json_text(count)});
  }
  return table(std::move(rows));
}

// A duration ago, or a time in UTC.
Result<int64_t> parse_moment(std::string_view given) {
  const std::string text(given);
  for (const char* form : {"%FT%TZ", "%FT%T", "%F %T", "%F %R", "%F"}) {
    tm parts{};
    const char* end = ::strptime(text.c_str(), form, &parts);
    if (end != nullptr && *end == '\0') return std::clamp<int64_t>(::timegm(&parts), 0, 9'000'000'000) * 1'000'000'000;
  }
  if (const auto ago = parse_duration(text)) return wall_time_ns() - ago.value().count();
  return make_error(ErrorCode::usage,
                    "{} is neither a duration ago, such as 2h, nor a time in UTC, such as 2026-01-31T12:00:00Z",
                    quote(text));
}

}  // namespace

Result<int> stats_command(const Arguments& arguments) {
  ENTOMB_LET(const Session session, Session::open(arguments));
  ENTOMB_LET(const json::value stats, session.client->call("stats"));
  ENTOMB_TRY(print(arguments.has("--json")         ? json_line(stats)
                   : arguments.has("--prometheus") ? prometheus_text(stats.as_object())
                                                   : stats_table(stats.as_object())));
  return 0;
}

Result<int> audit_command(const Arguments& arguments) {
  json::object filter;
  if (const auto principal = arguments.last("--principal")) filter["principal"] = *principal;
  if (const auto job = arguments.last("--job")) filter["job"] = *job;
  for (const auto& [flag, name] : {std::pair{"--since", "since_ns"}, {"--until", "until_ns"}}) {
    if (const auto text = arguments.last(flag)) {
      ENTOMB_LET(filter[name], in_field(flag, ErrorCode::usage, parse_moment(*text)));
    }
  }
  ENTOMB_LET(const Session session, Session::open(arguments));
  for (bool more = true; more;) {
    ENTOMB_LET(const json::value page, session.client->call("audit", filter));
    std::string lines;
    std::vector<Row> rows{{"TIME (UTC)", "EVENT", "UID", "CALLER", "PRINCIPAL", "JOB", "DETAIL"}};
    for (const json::value& event : page.as_array()) {
      lines += json_line(event);
      rows.push_back({cell(event, "time_ns"), cell(event, "event"), cell(event, "uid"), cell(event, "caller"),
                      cell(event, "principal"), cell(event, "job"), cell(event, "detail")});
      filter["after"] = event.at("sequence");
    }
    ENTOMB_TRY(print(arguments.has("--json") ? lines : table(std::move(rows))));
    more = page.as_array().size() == Records::page_size;
  }
  return 0;
}

}  // namespace entomb::cli
