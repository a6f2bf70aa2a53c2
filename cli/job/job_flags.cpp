#include "cli/job/job_flags.hpp"

#include <cctype>

#include "core/base/format.hpp"
#include "core/job/request_json.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

json::object& object_at(json::object& parent, std::string_view name) {
  json::value& value = parent[name];
  return value.is_object() ? value.get_object() : value.emplace_object();
}

void append(json::object& parent, std::string_view name, json::value item) {
  json::value& list = parent[name];
  (list.is_array() ? list.get_array() : list.emplace_array()).push_back(std::move(item));
}

// "FROM[:TO]". A name with a colon in it is taken whole if there is such a file.
json::object from_and_to(const std::string& text, std::string_view source_name) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos || ::access(text.c_str(), F_OK) == 0) return {{source_name, text}};
  return {{source_name, text.substr(0, colon)}, {"to", text.substr(colon + 1)}};
}

// Docker's ":ro" and ":rw" may follow. Here the flag says which it is, so the suffix must agree with the flag.
Result<json::object> mount_from(std::string text, std::string_view flag) {
  const std::string suffix = text.substr(std::min(text.rfind(':'), text.size()));
  if ((suffix == ":ro" || suffix == ":rw") && text.find(':') < text.rfind(':')) {
    const std::string shorter = text.substr(0, text.rfind(':'));
    // "a:b:ro" is also the file "a:b" at "ro".
    if (::access(text.c_str(), F_OK) < 0 && ::access(shorter.c_str(), F_OK) < 0) {
      if (flag == "--mount" && suffix == ":rw") {
        return make_error(
            ErrorCode::usage,
            "--mount is read-only, and no job writes to the host. For a view whose writes stay in the job, "
            "use --overlay {}; --collect takes files out",
            quote(shorter));
      }
      if (flag == "--overlay" && suffix == ":ro")
        return make_error(ErrorCode::usage, "--overlay is writable; for a read-only view, use --mount {}",
                          quote(shorter));
      text = shorter;
    }
  }
  return from_and_to(text, "from");
}

Result<> add_mounts(const Arguments& arguments, json::object& fields) {
  for (const auto& [flag, field] : {std::pair{"--mount", "mounts"}, {"--overlay", "overlays"}}) {
    for (const std::string& text : arguments.all(flag)) {
      ENTOMB_LET(json::object mount, mount_from(text, flag));
      append(fields, field, std::move(mount));
    }
  }
  return success();
}

Result<> add_pairs(const Arguments& arguments, std::string_view flag, std::string_view field, json::object& fields) {
  for (const std::string& pair : arguments.all(flag)) {
    const size_t equals = pair.find('=');
    const char* inherited = flag == "--env" ? std::getenv(pair.c_str()) : nullptr;
    if (equals == std::string::npos && inherited == nullptr) {
      return make_error(ErrorCode::usage, "{} {}: {}write NAME=VALUE", flag, quote(pair),
                        flag == "--env" ? "you have no such variable to pass; " : "");
    }
    object_at(fields, field)[pair.substr(0, equals)] =
        equals == std::string::npos ? inherited : pair.substr(equals + 1);
  }
  return success();
}

Result<> add_limits(const Arguments& arguments, json::object& fields) {
  if (const auto cpu = arguments.last("--cpu"); cpu && !cpu->empty() && std::isdigit(cpu->back() & 0xff) != 0) {
    return make_error(ErrorCode::usage, "--cpu {0} needs a unit: --cpu {0}s limits CPU time, and --cores chooses cores",
                      printable(*cpu));
  }
  for (const std::string_view name : limit_names) {
    std::string flag = "--" + std::string(name);
    std::replace(flag.begin(), flag.end(), '_', '-');
    if (const auto value = arguments.last(flag)) object_at(fields, "limits")[name] = *value;
  }
  for (const std::string& list : arguments.all("--waive")) {
    for (const std::string& control : split(list, ',')) append(fields, "waive", json::value(control));
  }
  return success();
}

void add_repo(const Arguments& arguments, json::object& fields) {
  for (const auto& [flag, field] :
       {std::pair{"--repo", "url"}, {"--ref", "ref"}, {"--depth", "depth"}, {"--repo-credential", "credential"}}) {
    if (const auto value = arguments.last(flag)) object_at(fields, "repo")[field] = *value;
  }
  for (const std::string& address : arguments.all("--repo-address"))
    append(object_at(fields, "repo"), "addresses", json::value(address));
  if (arguments.has("--submodules")) object_at(fields, "repo")["submodules"] = true;
  if (arguments.has("--repo-overlay")) object_at(fields, "repo")["overlay"] = true;
  if (arguments.has("--diff")) fields["diff"] = true;
}

Result<> add_artifact_inputs(const Arguments& arguments, json::object& fields) {
  for (const std::string& text : arguments.all("--from-job")) {
    const auto parts = split(text, ':');
    if (parts.size() < 2 || parts.size() > 3)
      return make_error(ErrorCode::usage, "--from-job {}: write ID:PATH or ID:PATH:TO", quote(text));
    json::object input{{"job", parts[0]}, {"artifact", parts[1]}};
    if (parts.size() == 3) input["to"] = parts[2];
    append(fields, "inputs", std::move(input));
  }
  return success();
}

}  // namespace

Result<json::object> job_fields(const Arguments& arguments) {
  json::object fields;
  for (const auto& [flag, field] : {std::pair{"--cwd", "cwd"},
                                    {"--scratch", "scratch"},
                                    {"--verb", "verb"},
                                    {"--key", "key"},
                                    {"--as", "principal"}}) {
    if (const auto value = arguments.last(flag)) fields[field] = *value;
  }
  if (const auto file = arguments.last("--stdin"); file && *file != "-") object_at(fields, "stdin")["path"] = *file;
  for (const std::string& input : arguments.all("--input")) append(fields, "inputs", from_and_to(input, "path"));
  ENTOMB_TRY(add_mounts(arguments, fields));
  for (const std::string& pattern : arguments.all("--exclude")) append(fields, "exclude", json::value(pattern));
  for (const std::string& pattern : arguments.all("--collect")) append(fields, "collect", json::value(pattern));
  for (const std::string& list : arguments.all("--allow")) {
    if (list.empty()) return make_error(ErrorCode::usage, "--allow is empty; write HOST:PORT");
    for (const std::string& rule : split(list, ','))
      append(object_at(fields, "network"), "allow", json::value(trim(rule)));
  }
  add_repo(arguments, fields);
  ENTOMB_TRY(add_artifact_inputs(arguments, fields));
  ENTOMB_TRY(add_pairs(arguments, "--env", "env", fields));
  ENTOMB_TRY(add_pairs(arguments, "--label", "labels", fields));
  ENTOMB_TRY(add_pairs(arguments, "--param", "params", fields));
  ENTOMB_TRY(add_limits(arguments, fields));
  return fields;
}

}  // namespace entomb::cli
