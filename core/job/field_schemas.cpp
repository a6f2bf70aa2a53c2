#include "core/job/field_schemas.hpp"

#include "core/job/field_types.hpp"

namespace entomb::field_types {
namespace {

using json_schema::add_required;
using json_schema::described;
using json_schema::of_type;
using json_schema::titled;

// Null counts as absent.
void add_optional(json::object& object, std::string_view name, json::object type, std::string_view description) {
  json_schema::add_property(object, name, described(json_schema::nullable(std::move(type)), description));
}

json::object with_default(json::object type, json::value usual) {
  type["default"] = std::move(usual);
  return type;
}

json::object host_path_schema() { return titled("HostPath", of_type("string")); }

json::object amount_schema(std::string_view title, json::array examples) {
  return {
      {"title", title}, {"type", json::array{"number", "string"}}, {"minimum", 0}, {"examples", std::move(examples)}};
}

json::object with_strings(std::initializer_list<std::string_view> names) {
  json::object form{{"type", "object"}, {"properties", json::object()}};
  for (const std::string_view name : names) add_required(form, name, of_type("string"));
  return form;
}

void add_source(json::object& object) {
  const json::object secret{{"type", "string"}, {"writeOnly", true}};
  add_optional(object, "text", secret, "The bytes, if they are UTF-8");
  add_optional(object, "base64", secret, "Any bytes");
  add_optional(object, "path", host_path_schema(), "A path on the host");
  add_optional(object, "job", of_type("string"), "The id of an earlier job, with `artifact`");
  add_optional(object, "artifact", of_type("string"), "The path or the id of a file that this job collected");
  object["oneOf"] = json::array{with_strings({"text"}), with_strings({"base64"}), with_strings({"path"}),
                                with_strings({"job", "artifact"})};
}

template <class Action>
json::object either_action(Action first, Action second) {
  return {{"type", "string"}, {"enum", json::array{write(first), write(second)}}};
}

}  // namespace

json::object closed_object(std::string_view title, std::string_view description) {
  json::object object = json_schema::object(title, description);
  object["additionalProperties"] = false;
  return object;
}

json::object schema(bool) { return of_type("boolean"); }
json::object schema(Size) { return amount_schema("Size", {"512MiB", 65536}); }
json::object schema(Cpus) { return amount_schema("Cpus", {1.5}); }
json::object schema(Duration) { return amount_schema("Duration", {"500ms", 30}); }
json::object schema(const std::string&) { return of_type("string"); }
json::object schema(const std::shared_ptr<const Request>&) { return json_schema::self(); }
json::object schema(const std::map<std::string, std::string>&) { return json_schema::map_of_strings(); }
json::object schema(Control) { return titled("Control", json_schema::one_of(control_names)); }
json::object schema(OnOutputLimit) { return either_action(OnOutputLimit::truncate, OnOutputLimit::kill); }
json::object schema(OnMemoryLimit) { return either_action(OnMemoryLimit::kill, OnMemoryLimit::kill_process); }

json::object schema(uint64_t) {
  return {{"type", json::array{"integer", "string"}}, {"minimum", 0}, {"pattern", R"(^\s*[0-9]+\s*$)"}};
}

json::object schema(const std::vector<unsigned>&) {
  return {{"title", "Cores"},
          {"type", json::array{"array", "string", "integer"}},
          {"items", json::object{{"type", "integer"}, {"minimum", 0}}},
          {"minimum", 0}};
}

json::object schema(const Source&) {
  json::object source = closed_object("Source", "Bytes, a host file, or an earlier job's file");
  add_source(source);
  return source;
}

json::object schema(const Input&) {
  json::object input = closed_object("Input", "A file or folder to copy into the workspace, from exactly one source");
  add_optional(input, "to", of_type("string"), "Where it lands; a host path or an artifact has its base name");
  add_source(input);
  add_optional(input, "executable", of_type("boolean"), "Whether the file may be run");
  add_optional(input, "digest", of_type("string"), "The 'sha256:HEX' that the file must have");
  add_optional(input, "exclude", json_schema::list_of(of_type("string")), "Leave these out of the folder");
  return input;
}

json::object schema(const Mount&) {
  json::object mount = closed_object("Mount", "A host path, shown at that same path unless `to` is given");
  add_required(mount, "from", described(host_path_schema(), "The file or folder on the host"));
  add_optional(mount, "to", of_type("string"), "Where the job sees it; a relative path is in the workspace");
  return mount;
}

json::object schema(const Volume&) {
  json::object volume = closed_object("Volume", "A folder that sandboxes share while any of them has it");
  add_required(volume, "name", described(of_type("string"), "The same in each sandbox"));
  add_required(volume, "to",
               described(of_type("string"), "Where the job sees it; a relative path is in the workspace"));
  add_optional(volume, "read_only", with_default(of_type("boolean"), false), "This job cannot write to it");
  add_optional(volume, "file", with_default(of_type("boolean"), false), "It is one file, and no folder");
  return volume;
}

json::object schema(const Cache&) {
  json::object cache = closed_object("Cache", "A folder that lasts from job to job");
  add_required(cache, "name", described(of_type("string"), "Its name in the store"));
  add_required(cache, "to", described(of_type("string"), "Where the job sees it; a relative path is in the workspace"));
  add_optional(cache, "read_only", with_default(of_type("boolean"), false), "The job cannot write to it");
  add_optional(cache, "private", with_default(of_type("boolean"), false), "The job's changes are thrown away");
  add_optional(cache, "from", of_type("string"), "The principal who shares it; the job's changes are never stored");
  return cache;
}

json::object schema(TerminalSize) {
  const TerminalSize usual;
  json::object terminal = closed_object("Terminal", "The size that a command's terminal has at first");
  terminal["type"] = json::array{"object", "boolean"};
  add_optional(terminal, "rows", with_default(schema(usual.rows), usual.rows), "Its height");
  add_optional(terminal, "columns", with_default(schema(usual.columns), usual.columns), "Its width");
  return terminal;
}

}  // namespace entomb::field_types
