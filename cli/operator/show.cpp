#include "cli/commands.hpp"
#include "cli/operator/record_source.hpp"
#include "cli/table.hpp"

namespace entomb::cli {

Result<int> show_command(const Arguments& arguments) {
  ENTOMB_LET(const auto source, RecordSource::open(arguments));
  json::array jobs(1);
  ENTOMB_LET(jobs[0], source->observe(arguments.operands[0]));
  ENTOMB_TRY(add_activity(*source, jobs));
  ENTOMB_TRY(print(json_line(jobs[0])));
  return 0;
}

}  // namespace entomb::cli
