#include "ring/server/message.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/job/job_result.hpp"
#include "core/job/request_json.hpp"
#include "core/text/fields.hpp"
#include "core/text/text.hpp"
#include "ring/build/build_json.hpp"

namespace entomb {
namespace {

constexpr std::string_view method_names[] = {
    "submit",       "run",     "observe",  "wait",  "logs",     "cancel",        "list",
    "read",         "adopt",   "discard",  "stats", "audit",    "write",         "open",
    "exec",         "put",     "get",      "close", "images",   "caches",        "remove_image",
    "remove_cache", "resize",  "snapshot", "fork",  "pull",     "inspect_image", "export_image",
    "prune_images", "network", "forward",  "build", "activity", "abandon"};
static_assert(std::size(method_names) == static_cast<size_t>(Method::abandon) + 1);

// A call holds these until it is answered. No name, key or path is nearly so long.
constexpr size_t longest_id = 1024;
constexpr size_t longest_param = 8192;

void read_signed(const Field& field, int64_t& number) {
  auto value = static_cast<uint64_t>(number);
  field.read(value);
  number = static_cast<int64_t>(std::min<uint64_t>(value, INT64_MAX));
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

// Every method takes the two params that say who is calling.
void allow(const Field& root, std::vector<std::string_view> own) {
  own.insert(own.end(), {"as", "guest"});
  root.allow(own);
}

void allow_on_job(const Field& root, std::vector<std::string_view> own) {
  own.insert(own.end(), {"id", "key", "job"});
  allow(root, std::move(own));
}

// A gateway passes a request on as text, so that it is parsed here alone, and by the same rules as any other.
Result<> read_request_text(std::string_view text, GivenRequest& request) {
  const auto document = parse_json(text);
  if (!document) return make_error(ErrorCode::invalid_request, "{}", document.error().message);
  return read_request(document.value(), request);
}

void read_request_of(const Field& root, Message::Params& params) {
  const Field request = root["request"];
  const json::string* const text = request ? request.value().if_string() : nullptr;
  if (text == nullptr && (!request || !request.value().is_object())) return request.fail("must be an object");
  const auto read =
      text != nullptr ? read_request_text(*text, params.request) : read_request(request.value(), params.request);
  if (!read) params.request_error = read.error();
  params.as = params.request.request.principal;
}

// Checks the names of the params, and reads those that only this method has.
void read_own_params(const Field& root, Message::Params& params) {
  switch (params.method) {
    case Method::submit:
    case Method::run:
      allow(root, {"request", "detach", "stream", "announce", "interactive", "retry"});
      root["retry"].read(params.retry);
      if (params.retry.size() > std::size(verdict_names) || !std::ranges::all_of(params.retry, can_be_retried))
        root["retry"].fail("takes only lost, cancelled, refused and start_failed");
      return read_request_of(root, params);
    case Method::open:
      allow(root, {"request", "detach", "announce"});
      return read_request_of(root, params);
    case Method::exec:
      allow_on_job(root, {"request", "detach", "stream", "announce", "interactive", "wait"});
      return read_request_of(root, params);
    case Method::write:
      allow(root, {"id", "job", "text", "base64", "end"});
      if (root["text"] || root["base64"]) params.bytes = root.bytes();
      return;
    case Method::resize:
      allow_on_job(root, {"rows", "columns"});
      params.terminal = {0, 0};
      root["rows"].read(params.terminal.rows);
      root["columns"].read(params.terminal.columns);
      if (!params.terminal.is_valid()) root.fail(formatted("needs rows and columns from 1 to {}", TerminalSize::most));
      return;
    case Method::abandon:
      allow(root, {"call"});
      if (!root["call"]) return root["call"].fail("is required");
      params.call = json_text(root["call"].value());
      return;
    case Method::put:
      allow_on_job(root, {"files", "user"});
      for (const Field& item : root["files"].items()) {
        item.allow({"path", "path_base64", "kind", "mode", "offset", "text", "base64"});
        params.pieces.push_back(read_piece(item));
      }
      return;
    case Method::get:
      allow_on_job(root, {"path", "path_base64", "announce", "user"});
      params.path = root.path_bytes();
      return;
    case Method::activity:
      return allow(root, {"id", "all"});
    case Method::images:
    case Method::caches:
      return allow(root, {"all", "principal", "usable"});
    case Method::prune_images:
      return allow(root, {"all"});
    case Method::snapshot:
      allow_on_job(root, {"name"});
      params.name = root["name"].text();
      return;
    case Method::fork:
      return allow_on_job(root, {"detach", "announce"});
    case Method::network:
      allow_on_job(root, {"allow"});
      return root["allow"].read(params.allow);
    case Method::forward:
      allow_on_job(root, {"port", "local_port"});
      root["port"].read(params.port);
      return root["local_port"].read(params.local_port);
    case Method::pull:
      allow(root, {"request", "name"});
      return read_request_of(root, params);
    case Method::build:
      allow(root, {"request", "name", "context", "file", "dockerfile", "target", "build_args", "secrets", "no_cache"});
      read_build(root, params.build);
      return root["request"] ? read_request_of(root, params) : void();
    case Method::export_image:
      allow(root, {"name", "tag", "principal"});
      params.name = root["name"].text();
      return;
    case Method::inspect_image:
    case Method::remove_image:
    case Method::remove_cache:
      allow(root, {"name", "principal"});
      params.name = root["name"].text();
      return;
    case Method::close:
      root["save"].read(params.name);
      return allow_on_job(root, {"follow", "tied", "limit", "artifact", "offset", "save"});
    case Method::audit:
      return allow(root, {"principal", "job", "since_ns", "until_ns", "after"});
    case Method::list:
    case Method::observe:
    case Method::stats:
      return allow_on_job(root, {"follow", "tied", "limit", "artifact", "offset", "all", "before", "name", "usage"});
    default:
      return allow_on_job(root, {"follow", "tied", "limit", "artifact", "offset"});
  }
}

Result<std::shared_ptr<Message::Params>> read_params(std::string_view method, const json::value& document,
                                                     size_t size) {
  const auto* const known = std::ranges::find(method_names, method);
  if (known == std::end(method_names)) {
    return make_error(ErrorCode::unknown_method, "unknown method {}; the nearest is '{}'", quote(method),
                      nearest(method, method_names));
  }
  std::optional<Error> error;
  const Field root(document, error);
  Message::Params params{static_cast<Method>(known - method_names), size};
  read_own_params(root, params);
  for (const auto& [name, text] : {std::pair{"as", &params.as},
                                   {"id", &params.id},
                                   {"key", &params.key},
                                   {"artifact", &params.artifact},
                                   {"name", &params.name},
                                   {"user", &params.user},
                                   {"tag", &params.tag},
                                   {"job", &params.job}}) {
    root[name].read(*text);
    if (text->size() > longest_param) root[name].fail(formatted("is longer than {} bytes", longest_param));
  }
  for (const auto& [name, flag] : {std::pair{"detach", &params.detach},
                                   {"stream", &params.stream},
                                   {"announce", &params.announce},
                                   {"interactive", &params.interactive},
                                   {"wait", &params.wait},
                                   {"end", &params.end},
                                   {"follow", &params.follow},
                                   {"tied", &params.tied},
                                   {"guest", &params.guest},
                                   {"all", &params.all},
                                   {"usable", &params.usable},
                                   {"usage", &params.usage}}) {
    root[name].read(*flag);
  }
  root["offset"].read(params.offset);
  root["limit"].read(params.limit);
  read_signed(root["before"], params.before);
  root["principal"].read(params.principal);
  if (params.principal && params.principal->size() > longest_param) root["principal"].fail("is too long");
  read_signed(root["since_ns"], params.filter.since_ns);
  read_signed(root["until_ns"], params.filter.until_ns);
  read_signed(root["after"], params.filter.after);
  if (error) return *error;
  if (params.method == Method::get) ENTOMB_TRY(check_sandbox_path("path", params.path));
  ENTOMB_TRY(check_pieces(params.pieces));
  return std::make_shared<Message::Params>(std::move(params));
}

}  // namespace

std::string_view name_of(Method method) { return method_names[static_cast<size_t>(method)]; }

Message read_message(std::string_view line) {
  auto document = parse_json(line);
  if (!document) return {"null", make_error(ErrorCode::parse_error, "{}", document.error().message)};
  json::object* object = document.value().if_object();
  const std::string id = object != nullptr && object->contains("id") ? json_text(object->at("id")) : "";
  if (id.size() > longest_id)
    return {"null", make_error(ErrorCode::invalid_message, "id: is longer than {} bytes", longest_id)};
  if (const auto valid = check_envelope(document.value()); !valid) return {id.empty() ? "null" : id, valid.error()};
  const std::string method(object->at("method").get_string());
  return {id, read_params(method, (*object)["params"], line.size())};
}

}  // namespace entomb
