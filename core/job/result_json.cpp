#include "core/job/result_json.hpp"

#include <boost/json/value_from.hpp>

#include "core/text/text.hpp"

namespace entomb {
namespace {

json::value or_null(const std::string& text) { return text.empty() ? json::value() : json::value(text); }

json::object to_json(const Output& output) {
  json::object object;
  if (is_utf8(output.kept)) {
    object["text"] = output.kept;
  } else {
    object["base64"] = to_base64(output.kept);
  }
  object["bytes"] = output.bytes;
  object["dropped"] = output.dropped();
  if (output.dropped() > 0) object["head"] = output.head;
  return object;
}

json::object to_json(const Usage& usage) {
  return {{"wall_ns", usage.wall.count()},     {"user_ns", usage.user.count()},
          {"system_ns", usage.system.count()}, {"peak_memory_bytes", usage.peak_memory.bytes},
          {"queue_ns", usage.queue.count()},   {"setup_ns", usage.setup.count()}};
}

}  // namespace

json::object to_json(const JobResult& result) {
  json::object object(24);
  object["version"] = 1;
  object["id"] = result.id;
  object["key"] = or_null(result.key);
  object["principal"] = or_null(result.principal);
  object["labels"] = json::value_from(result.labels);
  object["request_digest"] = or_null(result.request_digest);
  object["verdict"] = name_of(result.verdict);
  object["exit_code"] = result.exit_code ? json::value(*result.exit_code) : json::value();
  object["signal"] = or_null(result.signal ? signal_name(*result.signal) : "");
  object["error"] = nullptr;
  if (result.error) object["error"] = json::object{{"code", result.error->code}, {"message", result.error->message}};
  object["stdout"] = to_json(result.out);
  object["stderr"] = to_json(result.err);
  object["usage"] = to_json(result.usage);
  object["limits_hit"] = json::value_from(result.limits_hit);
  object["enforced"] = json::value_from(result.enforced);
  object["waived"] = json::value_from(result.waived);
  object["warnings"] = json::value_from(result.warnings);
  return object;
}

}  // namespace entomb
