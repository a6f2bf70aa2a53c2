#include <algorithm>

#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/job/request_schema.hpp"
#include "core/job/result_json.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

Result<json::object> schema_named(const std::vector<std::string>& words) {
  if (words[0] == "result") {
    if (words.size() == 1) return result_schema();
    return make_error(ErrorCode::usage, "every kind of request has the same result; leave out {}", quote(words[1]));
  }
  if (words[0] != "request")
    return make_error(ErrorCode::usage, "there is a schema for request and result, but not for {}", quote(words[0]));
  if (words.size() == 1) return request_schema(std::nullopt);
  const auto* kind = std::ranges::find(request_kind_names, words[1]);
  if (kind == std::end(request_kind_names))
    return make_error(ErrorCode::usage, "a request is for a job, a sandbox or a command, not {}", quote(words[1]));
  return request_schema(static_cast<RequestKind>(kind - std::begin(request_kind_names)));
}

}  // namespace

Result<int> schema_command(const Arguments& arguments) {
  ENTOMB_LET(const json::object schema, schema_named(arguments.operands));
  ENTOMB_TRY(print(json_line(schema)));
  return 0;
}

}  // namespace entomb::cli
