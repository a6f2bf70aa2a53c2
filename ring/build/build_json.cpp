#include "ring/build/build_json.hpp"

#include <algorithm>
#include <boost/json/value_from.hpp>

namespace entomb {

json::object to_json(const BuildRequest& request) {
  json::object secrets;
  for (const auto& [id, bytes] : request.secrets) put_bytes(secrets[id].emplace_object(), bytes);
  return {
      {"context", request.context},        {"name", request.tag},
      {"file", or_null(request.file)},     {"dockerfile", request.text ? json::value(*request.text) : json::value()},
      {"target", or_null(request.target)}, {"build_args", json::value_from(request.build_args)},
      {"secrets", std::move(secrets)},     {"no_cache", request.no_cache}};
}

void read_build(const Field& params, BuildRequest& request) {
  params["context"].read(request.context);
  request.tag = params["name"].text();
  params["file"].read(request.file);
  params["dockerfile"].read(request.text);
  params["target"].read(request.target);
  params["build_args"].read(request.build_args);
  for (const auto& [id, secret] : params["secrets"].members()) request.secrets[id] = secret.bytes();
  params["no_cache"].read(request.no_cache);
}

json::object to_json(const BuildEvent& event) {
  return {{"state", build_state_names[static_cast<size_t>(event.state)]},
          {"number", event.number},
          {"count", event.count},
          {"line", event.line},
          {"text", event.text},
          {"time_ns", event.time.count()},
          {"shell", or_null(event.shell)}};
}

BuildEvent read_build_event(const Field& params) {
  BuildEvent event{.text = params["text"].text()};
  const auto* const state = std::ranges::find(build_state_names, params["state"].text());
  if (state != std::end(build_state_names)) event.state = static_cast<BuildEvent::State>(state - build_state_names);
  params["number"].read(event.number);
  params["count"].read(event.count);
  params["line"].read(event.line);
  params["shell"].read(event.shell);
  uint64_t time_ns = 0;
  params["time_ns"].read(time_ns);
  event.time = Duration(time_ns);
  return event;
}

json::object to_json(const std::string& name, const BuiltImage& image) {
  return {{"name", name}, {"digest", image.digest}, {"warnings", json::value_from(image.warnings)}};
}

}  // namespace entomb
