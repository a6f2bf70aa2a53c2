#include "core/job/result_json.hpp"

#include <boost/json/value_from.hpp>

#include "core/job/media_type.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

void put_figures(json::object& object, const Output& output) {
  object["bytes"] = output.bytes;
  object["dropped"] = output.dropped();
  if (output.dropped() > 0) object["head"] = output.head;
}

json::object output_json(const Output& output) {
  json::object object;
  put_bytes(object, output.kept);
  put_figures(object, output);
  return object;
}

json::object usage_json(const Usage& usage) {
  return {{"wall_ns", usage.wall.count()},       {"user_ns", usage.user.count()},
          {"system_ns", usage.system.count()},   {"peak_memory_bytes", usage.peak_memory.bytes},
          {"queue_ns", usage.queue.count()},     {"setup_ns", usage.setup.count()},
          {"max_rss_bytes", usage.max_rss.bytes}};
}

}  // namespace

json::object to_json(const Artifact& artifact) {
  json::object object{{"id", artifact.id}};
  put_path(object, artifact.path);
  object["size"] = artifact.size;
  object["digest"] = artifact.digest;
  object["executable"] = artifact.executable;
  object["media_type"] = media_type_of(artifact.path);
  object["state"] = artifact_state_names[static_cast<size_t>(artifact.state)];
  return object;
}

json::array to_json(const std::vector<Artifact>& artifacts) {
  json::array list;
  for (const Artifact& artifact : artifacts) list.push_back(to_json(artifact));
  return list;
}

json::object to_json(const JobResult& result) {
  json::object object = outline_of(result);
  object["stdout"] = output_json(result.out);
  object["stderr"] = output_json(result.err);
  object["artifacts"] = to_json(result.artifacts);
  if (result.partner) object["partner"] = to_json(*result.partner);
  return object;
}

json::object outline_of(const JobResult& result) {
  json::object object(28);
  object["version"] = 1;
  object["id"] = result.id;
  object["key"] = or_null(result.key);
  if (result.from_records) object["from_records"] = true;
  object["principal"] = or_null(result.principal);
  object["labels"] = json::value_from(result.labels);
  object["request_digest"] = or_null(result.request_digest);
  object["verdict"] = name_of(result.verdict);
  object["exit_code"] = result.exit_code ? json::value(*result.exit_code) : json::value();
  object["signal"] = or_null(result.signal ? signal_name(*result.signal) : "");
  object["error"] = nullptr;
  if (result.error) object["error"] = json::object{{"code", result.error->code}, {"message", result.error->message}};
  put_figures(object["stdout"].emplace_object(), result.out);
  put_figures(object["stderr"].emplace_object(), result.err);
  object["usage"] = usage_json(result.usage);
  if (result.started_ns != 0) object["started_ns"] = result.started_ns;
  if (result.ended_ns != 0) object["ended_ns"] = result.ended_ns;
  object["limits_hit"] = json::value_from(result.limits_hit);
  object["enforced"] = json::value_from(result.enforced);
  object["waived"] = json::value_from(result.waived);
  object["warnings"] = json::value_from(result.warnings);
  object["commit"] = or_null(result.commit);
  if (!result.image.empty()) object["image"] = result.image;
  object["artifacts"].emplace_array();
  json::array& skipped = object["skipped"].emplace_array();
  for (const Skipped& file : result.skipped) {
    json::object& entry = skipped.emplace_back(json::object()).get_object();
    put_path(entry, file.path);
    entry["reason"] = file.reason;
  }
  json::array& network = object["network"].emplace_array();
  for (const NetworkUse& use : result.network) {
    network.push_back(json::object{{"target", use.target},
                                   {"allowed", use.allowed},
                                   {"connections", use.connections},
                                   {"sent", use.sent},
                                   {"received", use.received}});
    if (use.fetch) network.back().get_object()["fetch"] = true;
    if (!use.reason.empty()) network.back().get_object()["reason"] = use.reason;
  }
  if (result.denied) {
    json::array& denied = object["denied"].emplace_array();
    for (const auto& [kind, what, count, fix] : *result.denied)
      denied.push_back(json::object{{"kind", kind}, {"what", what}, {"count", count}, {"fix", fix}});
  }
  if (result.missed_speedups) {
    json::array& missed = object["missed_speedups"].emplace_array();
    for (const auto& [name, reason] : *result.missed_speedups)
      missed.push_back(json::object{{"name", name}, {"reason", reason}});
  }
  if (result.partner) {
    object["ended_first"] = result.ended_first;
    object["partner"].emplace_object();
  }
  return object;
}

}  // namespace entomb
