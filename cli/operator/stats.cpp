#include "cli/commands.hpp"
#include "cli/operator/prometheus.hpp"
#include "cli/server/client.hpp"
#include "cli/table.hpp"

namespace entomb::cli {

Result<int> stats_command(const Arguments& arguments) {
  const bool for_prometheus = arguments.has("--prometheus") && !arguments.has("--json");
  ENTOMB_LET(const Session session, Session::open(arguments));
  ENTOMB_LET(const json::value stats,
             session.client->call("stats", for_prometheus ? json::object{{"usage", true}} : json::object()));
  ENTOMB_TRY(print(for_prometheus            ? prometheus_text(stats.as_object())
                   : arguments.has("--json") ? json_line(stats)
                                             : table_of_members("NAME", stats.as_object(), json_text)));
  return 0;
}

}  // namespace entomb::cli
