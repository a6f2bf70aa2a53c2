#include "cli/commands.hpp"
#include "cli/operator/prometheus.hpp"
#include "cli/server/client.hpp"
#include "cli/table.hpp"

namespace entomb::cli {
namespace {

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

}  // namespace

Result<int> stats_command(const Arguments& arguments) {
  const bool for_prometheus = arguments.has("--prometheus") && !arguments.has("--json");
  ENTOMB_LET(const Session session, Session::open(arguments));
  ENTOMB_LET(const json::value stats,
             session.client->call("stats", for_prometheus ? json::object{{"usage", true}} : json::object()));
  ENTOMB_TRY(print(for_prometheus            ? prometheus_text(stats.as_object())
                   : arguments.has("--json") ? json_line(stats)
                                             : stats_table(stats.as_object())));
  return 0;
}

}  // namespace entomb::cli
