#include "ring/server/message.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/job/request_json.hpp"
#include "core/text/fields.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr std::string_view method_names[] = {"submit", "run",  "observe", "wait",    "logs",  "cancel",
                                             "list",   "read", "adopt",   "discard", "stats", "audit"};

// A call holds these until it is answered. No name, key or path is nearly so long.
constexpr size_t longest_id = 1024;
constexpr size_t longest_param = 8192;

void read_time(const Field& field, int64_t& nanoseconds) {
  auto value = static_cast<uint64_t>(nanoseconds);
  field.read(value);
  nanoseconds = static_cast<int64_t>(std::min<uint64_t>(value, INT64_MAX));
}

Result<> check_envelope(const json::value& message) {
  const json::object* object = message.if_object();
  const auto has = [&](const char* name, json::kind kind) {
    return object->contains(name) && object->at(name).kind() == kind;
  };
  if (object != nullptr && has("method", json::kind::string) && has("jsonrpc", json::kind::string) &&
      object->at("jsonrpc") == "2.0")
    return success();
  return make_error(ErrorCode::invalid_message, "{}",
                    R"(a message is one object: {"jsonrpc": "2.0", "id": 1, "method": "stats", "params": {}})");
}

Result<Message::Params> read_params(const std::string& method, json::value& document) {
  if (std::ranges::count(method_names, method) == 0) {
    return make_error(ErrorCode::unknown_method, "unknown method {}; the nearest is '{}'", quote(method),
                      nearest(method, method_names));
  }
  std::optional<Error> error;
  const Field root(document, error);
  Message::Params params;
  if (method == "submit" || method == "run") {
    root.allow({"as", "request", "detach", "stream", "announce"});
    if (!root["request"] || !root["request"].value().is_object()) root["request"].fail("must be an object");
    root["request"]["principal"].read(params.as);
  } else if (method == "audit") {
    root.allow({"as", "principal", "job", "since_ns", "until_ns", "after"});
  } else {
    root.allow({"as", "id", "key", "follow", "tied", "limit", "artifact", "offset"});
  }
  for (const auto& [name, text] : {std::pair{"as", &params.as},
                                   {"id", &params.id},
                                   {"key", &params.key},
                                   {"artifact", &params.artifact},
                                   {"job", &params.filter.job}}) {
    root[name].read(*text);
    if (text->size() > longest_param) root[name].fail(formatted("is longer than {} bytes", longest_param));
  }
  for (const auto& [name, flag] : {std::pair{"detach", &params.detach},
                                   {"stream", &params.stream},
                                   {"announce", &params.announce},
                                   {"follow", &params.follow},
                                   {"tied", &params.tied}}) {
    root[name].read(*flag);
  }
  root["offset"].read(params.offset);
  root["limit"].read(params.limit);
  root["principal"].read(params.filter.principal);
  if (params.filter.principal && params.filter.principal->size() > longest_param) root["principal"].fail("is too long");
  read_time(root["since_ns"], params.filter.since_ns);
  read_time(root["until_ns"], params.filter.until_ns);
  read_time(root["after"], params.filter.after);
  if (error) return *error;
  if (!root["request"]) return params;
  if (const auto read = read_request(root["request"].value(), params.request); !read)
    params.request_error = read.error();
  return params;
}

}  // namespace

Message read_message(std::string_view line) {
  auto document = parse_json(line);
  if (!document) return {"null", "", make_error(ErrorCode::parse_error, "{}", document.error().message)};
  json::object* object = document.value().if_object();
  const std::string id = object != nullptr && object->contains("id") ? json_text(object->at("id")) : "";
  if (id.size() > longest_id)
    return {"null", "", make_error(ErrorCode::invalid_message, "id: is longer than {} bytes", longest_id)};
  if (const auto valid = check_envelope(document.value()); !valid) return {id.empty() ? "null" : id, "", valid.error()};
  const std::string method(object->at("method").get_string());
  return {id, method, read_params(method, (*object)["params"])};
}

}  // namespace entomb
