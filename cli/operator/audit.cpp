#include "cli/commands.hpp"
#include "cli/operator/job_lookup.hpp"
#include "cli/operator/moment.hpp"
#include "cli/operator/record_source.hpp"
#include "cli/option_flags.hpp"
#include "cli/table.hpp"

namespace entomb::cli {

Result<int> audit_command(const Arguments& arguments) {
  AuditFilter filter{.principal = arguments.last("--principal")};
  if (const auto name = arguments.last("--job")) {
    ENTOMB_LET(filter.job, id_of_job(arguments, *name));
  }
  ENTOMB_TRY(read_flag(arguments, "--since", parse_moment, filter.since_ns));
  ENTOMB_TRY(read_flag(arguments, "--until", parse_moment, filter.until_ns));
  ENTOMB_LET(const auto source, RecordSource::open(arguments));
  for (bool more = true; more;) {
    ENTOMB_LET(const json::array page, source->events(filter));
    std::string lines;
    std::vector<Row> rows{{"TIME (UTC)", "EVENT", "UID", "CALLER", "PRINCIPAL", "JOB", "DETAIL"}};
    for (const json::value& event : page) {
      lines += json_line(event);
      rows.push_back({cell(event, "time_ns"), cell(event, "event"), cell(event, "uid"), cell(event, "caller"),
                      cell(event, "principal"), cell(event, "job"), cell(event, "detail")});
      filter.after = event.at("sequence").as_int64();
    }
    ENTOMB_TRY(print(arguments.has("--json") ? lines : table(std::move(rows))));
    more = page.size() == Records::page_size;
  }
  return 0;
}

}  // namespace entomb::cli
