#include "core/job/request_json.hpp"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"
#include "core/text/fields.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

Source read_source(const Field& field) {
  const Field text = field["text"];
  const Field base64 = field["base64"];
  const Field path = field["path"];
  const bool stored = field["job"] || field["artifact"];
  if (std::ranges::count(std::array{!!text, !!base64, !!path, stored}, true) != 1) {
    field.fail("needs exactly one of text, base64, path, and job with artifact");
  }
  if (stored) return StoredFile{field["job"].text(), field["artifact"].text()};
  if (path) return HostPath{path.text()};
  return Bytes{field.bytes()};
}

Input read_input(const Field& field) {
  field.allow({"to", "text", "base64", "path", "job", "artifact", "executable", "digest", "exclude"});
  Input input{.source = read_source(field)};
  field["to"].read(input.to);
  field["executable"].read(input.executable);
  field["digest"].read(input.digest);
  field["exclude"].read(input.exclude);
  return input;
}

Mount read_mount(const Field& field) {
  field.allow({"from", "to"});
  Mount mount{.from = field["from"].text()};
  field["to"].read(mount.to);
  return mount;
}

Repo read_repo(const Field& field) {
  field.allow({"url", "ref", "depth", "submodules", "overlay", "credential", "addresses"});
  Repo repo{.url = without_file_scheme(field["url"].text())};
  field["ref"].read(repo.ref);
  field["depth"].read(repo.depth);
  field["submodules"].read(repo.submodules);
  field["overlay"].read(repo.overlay);
  field["credential"].read(repo.credential);
  field["addresses"].read(repo.addresses);
  return repo;
}

Result<Size> parse_stack(std::string_view text) {
  return trim(text) == "unlimited" ? unlimited_size : parse_size(text);
}

void read_limits(const Field& field, Limits& limits) {
  field.allow(limit_names);
  field["wall"].read(limits.wall);
  field["cpu"].read(limits.cpu);
  field["memory"].read(limits.memory);
  field["pids"].read(limits.pids);
  field["stack"].read(limits.stack, parse_stack);
  field["workspace"].read(limits.workspace);
  field["files"].read(limits.files);
  field["output"].read(limits.output);
  field["artifacts"].read(limits.artifacts);
  field["artifact_files"].read(limits.artifact_files);
  field["connections"].read(limits.connections);
  field["traffic"].read(limits.traffic);
  field["grace"].read(limits.grace);
  if (const Field action = field["on_output_limit"]) {
    if (action.text() != "kill" && action.text() != "truncate") action.fail("must be 'truncate' or 'kill'");
    limits.on_output_limit = action.text() == "kill" ? OnOutputLimit::kill : OnOutputLimit::truncate;
  }
  field["cores"].read(
      limits.cores, +[](std::string_view list) {
        return parse_cores(list.starts_with('[') && list.ends_with(']') ? list.substr(1, list.size() - 2) : list);
      });
}

void read_waivers(const Field& field, std::set<Control>& waive) {
  for (const Field& item : field.items()) {
    const auto* found = std::find(std::begin(control_names), std::end(control_names), item.text());
    if (found == std::end(control_names)) return item.fail("only memory, pids, cpu, workspace and files can be waived");
    waive.insert(static_cast<Control>(found - std::begin(control_names)));
  }
}

template <class T>
void put(json::object& object, std::string_view name, const T& value) {
  if (!value.empty()) object[name] = json::value_from(value);
}

template <class T>
void put(json::object& object, std::string_view name, const std::optional<T>& value) {
  if (value) object[name] = *value;
}

json::object to_json(const Source& source) {
  if (const auto* host = std::get_if<HostPath>(&source)) return {{"path", host->path}};
  if (const auto* stored = std::get_if<StoredFile>(&source))
    return {{"job", stored->job}, {"artifact", stored->artifact}};
  json::object object;
  put_bytes(object, std::get<Bytes>(source).data);
  return object;
}

json::object to_json(const Input& input) {
  json::object object = to_json(input.source);
  put(object, "to", input.to);
  put(object, "executable", input.executable);
  put(object, "digest", input.digest);
  put(object, "exclude", input.exclude);
  return object;
}

json::object to_json(const Mount& mount) {
  json::object object{{"from", mount.from}};
  put(object, "to", mount.to);
  return object;
}

template <class T>
void put_each(json::object& object, std::string_view name, const std::vector<T>& items) {
  if (items.empty()) return;
  json::array& list = object[name].emplace_array();
  for (const T& item : items) list.push_back(to_json(item));
}

json::object to_json(const Limits& limits) {
  json::object object{{"wall", to_string(limits.wall)},
                      {"memory", limits.memory.bytes},
                      {"pids", limits.pids},
                      {"stack", limits.stack.bytes},
                      {"workspace", limits.workspace.bytes},
                      {"files", limits.files},
                      {"on_output_limit", limits.on_output_limit == OnOutputLimit::kill ? "kill" : "truncate"},
                      {"artifacts", limits.artifacts.bytes},
                      {"artifact_files", limits.artifact_files},
                      {"grace", to_string(limits.grace)}};
  if (limits.stack == unlimited_size) object["stack"] = to_string(limits.stack);
  if (limits.cpu) object["cpu"] = to_string(*limits.cpu);
  if (limits.output) object["output"] = limits.output->bytes;
  put(object, "cores", limits.cores);
  // A new field is left out at its default, so that the digests of recorded requests stay as they are.
  if (limits.connections != Limits().connections) object["connections"] = limits.connections;
  if (limits.traffic != Limits().traffic) object["traffic"] = limits.traffic.bytes;
  return object;
}

}  // namespace

Result<> read_request(const json::value& document, Request& request) {
  if (!document.is_object()) {
    return make_error(ErrorCode::invalid_request, "{}",
                      R"(a request is a JSON object, such as {"argv": ["echo", "hi"]})");
  }
  std::optional<Error> error;
  const Field root(document, error);
  uint64_t version = 1;
  root["version"].read(version);
  if (version != 1) root["version"].fail("this release reads version 1");
  root.allow({"version", "argv",   "verb",    "params", "env",       "cwd",     "stdin",
              "repo",    "inputs", "exclude", "mounts", "overlays",  "scratch", "collect",
              "diff",    "limits", "waive",   "key",    "principal", "labels",  "network"});
  root["argv"].read(request.argv);
  root["verb"].read(request.verb);
  root["params"].read(request.params);
  root["env"].read(request.env);
  root["cwd"].read(request.cwd);
  if (const Field input = root["stdin"]) {
    input.allow({"text", "base64", "path", "job", "artifact"});
    request.standard_input = read_source(input);
  }
  for (const Field& item : root["inputs"].items()) request.inputs.push_back(read_input(item));
  root["exclude"].read(request.exclude);
  for (const Field& item : root["mounts"].items()) request.mounts.push_back(read_mount(item));
  for (const Field& item : root["overlays"].items()) request.overlays.push_back(read_mount(item));
  if (const Field repo = root["repo"]) request.repo = read_repo(repo);
  root["scratch"].read(request.scratch);
  root["collect"].read(request.collect);
  root["diff"].read(request.diff);
  root["network"].allow({"allow"});
  root["network"]["allow"].read(request.network.allow);
  read_limits(root["limits"], request.limits);
  read_waivers(root["waive"], request.waive);
  root["key"].read(request.key);
  root["principal"].read(request.principal);
  root["labels"].read(request.labels);
  if (error) return *error;
  return success();
}

void merge_under(json::object& upper, const json::object& lower) {
  for (const auto& [name, value] : lower) {
    json::value& present = upper[name];
    const bool indivisible = name == "argv" || name == "stdin" || name == "cores";
    if (present.is_null()) {
      present = value;
    } else if (!indivisible && present.is_object() && value.is_object()) {
      merge_under(present.get_object(), value.get_object());
    } else if (!indivisible && present.is_array() && value.is_array()) {
      present.get_array().insert(present.get_array().begin(), value.get_array().begin(), value.get_array().end());
    }
  }
}

Result<> parse_request(std::string_view text, Request& request) {
  ENTOMB_LET(const json::value document, parse_json(text));
  return read_request(document, request);
}

json::object to_json(const Request& request) {
  json::object object{{"version", 1}};
  put(object, "argv", request.argv);
  put(object, "verb", request.verb);
  put(object, "params", request.params);
  put(object, "env", request.env);
  put(object, "cwd", request.cwd);
  if (request.standard_input) object["stdin"] = to_json(*request.standard_input);
  put_each(object, "inputs", request.inputs);
  put(object, "exclude", request.exclude);
  put_each(object, "mounts", request.mounts);
  put_each(object, "overlays", request.overlays);
  if (const auto& repo = request.repo) {
    object["repo"] = json::object{{"url", repo->url},
                                  {"ref", repo->ref},
                                  {"depth", repo->depth},
                                  {"submodules", repo->submodules},
                                  {"overlay", repo->overlay}};
    put(object["repo"].get_object(), "credential", repo->credential);
    put(object["repo"].get_object(), "addresses", repo->addresses);
  }
  put(object, "scratch", request.scratch);
  put(object, "collect", request.collect);
  if (request.diff) object["diff"] = true;
  if (!request.network.allow.empty()) put(object["network"].emplace_object(), "allow", request.network.allow);
  object["limits"] = to_json(request.limits);
  std::vector<std::string_view> waive;
  waive.reserve(request.waive.size());
  for (const Control control : request.waive) waive.push_back(name_of(control));
  put(object, "waive", waive);
  put(object, "key", request.key);
  put(object, "principal", request.principal);
  put(object, "labels", request.labels);
  return object;
}

std::string request_digest(const Request& request, std::string_view secret) {
  json::object canonical = to_json(request);
  const auto conceal = [&](std::string_view name) {
    json::value& value = canonical[name];
    value = digest_of(std::string(secret) + digest_of(json::serialize(value)));
  };
  if (!request.env.empty()) conceal("env");
  if (request.standard_input && std::holds_alternative<Bytes>(*request.standard_input)) conceal("stdin");
  return digest_of(json::serialize(canonical));
}

}  // namespace entomb
