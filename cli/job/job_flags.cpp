#include "cli/job/job_flags.hpp"

#include <cctype>

#include "cli/operator/job_lookup.hpp"
#include "cli/path_checks.hpp"
#include "cli/tools/toolbox.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/request_json.hpp"
#include "core/layers/layer_stack.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

json::object& as_object(json::value& value) { return value.is_object() ? value.get_object() : value.emplace_object(); }

void append(json::value& list, json::value item) {
  (list.is_array() ? list.get_array() : list.emplace_array()).push_back(std::move(item));
}

json::object from_and_to(const std::string& text, std::string_view source_name) {
  const auto [from, to] = split_from_and_to(text);
  json::object object{{source_name, from}};
  if (to) object["to"] = *to;
  return object;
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
      append(fields[field], std::move(mount));
    }
  }
  return success();
}

Result<> add_caches(const Arguments& arguments, json::object& fields) {
  for (const std::string_view text : arguments.all("--cache")) {
    const std::string_view mode = text.substr(text.rfind(':') + 1);
    const bool has_mode =
        text.find(':') != std::string_view::npos && (mode == "ro" || mode == "rw" || mode == "private");
    const std::string_view rest = text.substr(0, has_mode ? text.rfind(':') : text.size());
    if (std::ranges::count(rest, ':') != 1 || rest.starts_with('/'))
      return make_error(ErrorCode::usage, "--cache {}: write NAME:PATH, NAME:PATH:ro or NAME:PATH:private",
                        quote(text));
    const auto [owner, name] = split_last_name(rest.substr(0, rest.find(':')));
    append(fields["caches"], json::object{{"name", name},
                                          {"to", rest.substr(rest.find(':') + 1)},
                                          {"read_only", has_mode && mode == "ro"},
                                          {"private", has_mode && mode == "private"},
                                          {"from", owner}});
  }
  return success();
}

Result<> add_volumes(const Arguments& arguments, json::object& fields) {
  for (const std::string& text : arguments.all("--volume")) {
    const std::vector<std::string> parts = split(text, ':');
    const bool has_mode = parts.size() == 3 && (parts[2] == "ro" || parts[2] == "rw");
    if ((parts.size() != 2 && !has_mode) || text.starts_with('/') || text.starts_with('.')) {
      return make_error(ErrorCode::usage, "--volume {}: write NAME:PATH or NAME:PATH:ro", quote(text))
          .with_fix("for a folder of the host, use --mount or --overlay");
    }
    append(fields["volumes"],
           json::object{{"name", parts[0]}, {"to", parts[1]}, {"read_only", has_mode && parts[2] == "ro"}});
  }
  return success();
}

Result<> add_pair(std::string_view flag, const std::string& pair, json::value& place) {
  const size_t equals = pair.find('=');
  const char* inherited = flag == "--env" ? std::getenv(pair.c_str()) : nullptr;
  if (equals == std::string::npos && inherited == nullptr) {
    return make_error(ErrorCode::usage, "{} {}: {}write NAME=VALUE", flag, quote(pair),
                      flag == "--env" ? "you have no such variable to pass; " : "");
  }
  as_object(place)[pair.substr(0, equals)] = equals == std::string::npos ? inherited : pair.substr(equals + 1);
  return success();
}

// One use of a flag whose syntax the table gives.
Result<> add_value(const RequestField::Flag& flag, const std::string& text, json::value& place) {
  using Syntax = RequestField::Flag::Syntax;
  switch (flag.syntax) {
    case Syntax::single:
      place = text;
      break;
    case Syntax::on:
      place = true;
      break;
    case Syntax::list:
      append(place, json::value(text));
      break;
    case Syntax::comma_list:
      if (text.empty()) return make_error(ErrorCode::usage, "{} is empty; write {}", flag.name, flag.value);
      for (const std::string& item : split(text, ',')) append(place, json::value(trim(item)));
      break;
    case Syntax::pairs:
      return add_pair(flag.name, text, place);
    case Syntax::special:
      break;
  }
  return success();
}

// A bare number here was probably meant for --cpus.
Result<> check_cpu_unit(const Arguments& arguments) {
  const auto cpu = arguments.last("--cpu");
  if (!cpu || cpu->empty() || std::isdigit(cpu->back() & 0xff) == 0) return success();
  return make_error(ErrorCode::usage,
                    "--cpu {0} needs a unit: --cpu {0}s limits CPU time, and --cpus {0} the share of the processors",
                    printable(*cpu));
}

bool is_given_as_mount(const Arguments& arguments, const std::string& path) {
  const auto names_it = [&](const std::string& text) { return target_of(Mount{text}) == path; };
  return std::ranges::any_of(arguments.all("--mount"), names_it) ||
         std::ranges::any_of(arguments.all("--overlay"), names_it);
}

// What the other flags say takes precedence.
Result<> add_tools(const Arguments& arguments, json::object& fields) {
  if (!arguments.has("--tool")) return success();
  if (arguments.has("--image"))
    return make_error(ErrorCode::usage, "--tool builds on the host's /usr, which --image replaces")
        .with_fix("use --mount");
  Toolbox toolbox{Project(named_trees(arguments))};
  ENTOMB_TRY(toolbox.add(arguments.all("--tool")));
  ENTOMB_LET(const std::vector<Mount> mounts, in_field("--tool", ErrorCode::usage, toolbox.mounts()));
  if (mounts.size() > max_mounts)
    return make_error(ErrorCode::usage, "--tool would need more than {} mounts", max_mounts).with_fix("use --mount");
  for (const Mount& mount : mounts) {
    const std::string target = target_of(mount);
    if (is_given_as_mount(arguments, target)) continue;
    json::object entry{{"from", mount.from}};
    if (target != mount.from) entry["to"] = target;
    append(fields["mounts"], std::move(entry));
  }
  json::object& environment = as_object(fields["env"]);
  for (const auto& [name, value] : toolbox.variables()) environment.emplace(name, value);
  const bool is_root = Request{.user = arguments.last("--user").value_or("")}.is_root();
  if (std::vector<std::string> folders = toolbox.search_path(); !folders.empty()) {
    folders.emplace_back(environment.contains("PATH") ? std::string_view(environment["PATH"].as_string())
                         : is_root                    ? search_path_with_sbin
                                                      : default_search_path);
    environment["PATH"] = join(folders, ":");
  }
  for (const std::string& note : toolbox.notes())
    (void)write_all(STDERR_FILENO, formatted("entomb: {}\n", note), "stderr");
  return success();
}

Result<> add_artifact_inputs(const Arguments& arguments, json::object& fields) {
  for (const std::string& text : arguments.all("--from-job")) {
    const auto parts = split(text, ':');
    if (parts.size() < 2 || parts.size() > 3)
      return make_error(ErrorCode::usage, "--from-job {}: write ID:PATH or ID:PATH:TO", quote(text));
    ENTOMB_LET(const std::string id, id_of_job(arguments, parts[0]));
    json::object input{{"job", id}, {"artifact", parts[1]}};
    if (parts.size() == 3) input["to"] = parts[2];
    append(fields["inputs"], std::move(input));
  }
  return success();
}

Result<> add_partner(const Arguments& arguments, json::object& fields) {
  const auto file = arguments.last("--partner");
  if (!file) return success();
  ENTOMB_LET(const std::string text, read_file(*file, max_json_bytes));
  ENTOMB_LET(fields["partner"], in_field("partner", ErrorCode::invalid_request, parse_json(text)));
  return success();
}

}  // namespace

std::pair<std::string, std::optional<std::string>> split_from_and_to(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos || ::access(text.c_str(), F_OK) == 0) return {text, std::nullopt};
  return {text.substr(0, colon), text.substr(colon + 1)};
}

RequestFlags::RequestFlags(RequestKind kind) {
  Request defaults;
  if (kind == RequestKind::sandbox) defaults.limits.wall = usual_sandbox_wall;
  for (const RequestField& field : request_fields()) {
    const auto& [name, value, syntax, help] = field.flag;
    if (name == nullptr || !field.belongs_to(kind)) continue;
    if (field.member.text != nullptr) {
      std::string usual = kind == RequestKind::command ? "the sandbox's" : field.member.text(defaults);
      if (usual == "0") usual = "none";
      limits.push_back({name, value, help_.emplace_back(formatted("{} ({})", help, usual)).c_str()});
    } else {
      (field.path == "waive" ? limits : fields).push_back({name, value, help});
    }
    if (field.path == "mounts")
      fields.push_back(
          {"--tool", "PROGRAM", "Mount the installation of a program on your PATH, and put it on the job's"});
    if (field.path == "inputs")
      fields.push_back({"--from-job", "ID:PATH[:TO]",
                        "Copy in a file or a folder that an earlier job collected, straight from quarantine"});
  }
}

Result<json::object> job_fields(const Arguments& arguments) {
  ENTOMB_TRY(check_cpu_unit(arguments));
  json::object fields;
  for (const RequestField& field : request_fields()) {
    if (field.flag.syntax == RequestField::Flag::Syntax::special) continue;
    for (const std::string& text : arguments.all(field.flag.name))
      ENTOMB_TRY(add_value(field.flag, text, place_of(field, fields)));
  }
  if (arguments.has("--terminal")) fields["terminal"] = true;
  if (const auto principal = arguments.last("--as")) fields["principal"] = *principal;
  if (const auto file = arguments.last("--stdin"); file && *file != "-") as_object(fields["stdin"])["path"] = *file;
  for (const std::string& input : arguments.all("--input")) append(fields["inputs"], from_and_to(input, "path"));
  ENTOMB_TRY(add_artifact_inputs(arguments, fields));
  ENTOMB_TRY(add_mounts(arguments, fields));
  ENTOMB_TRY(add_caches(arguments, fields));
  ENTOMB_TRY(add_volumes(arguments, fields));
  ENTOMB_TRY(add_tools(arguments, fields));
  ENTOMB_TRY(add_partner(arguments, fields));
  return fields;
}

}  // namespace entomb::cli
