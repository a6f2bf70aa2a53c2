#include "core/job/request_schema.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/job/field_schemas.hpp"

namespace entomb {
namespace {

// These have no flag, or its help speaks of the command line.
constexpr std::pair<std::string_view, std::string_view> own_descriptions[] = {
    {"argv", "The command and its arguments, which no shell sees"},
    {"env", "Added to the job's environment"},
    {"key", "Run at most once under this key; needs a server or a state folder"},
    {"params", "The verb's parameters"},
    {"principal", "The job's owner, to whom a policy grants rights"},
    {"terminal", "A terminal for the command, by its size at first; `true` stands for the usual size"},
    {"repo", "A git repository to check out into the workspace"},
    {"network", "What the job may reach, and who may reach it"},
    {"limits", "A duration is seconds, or such as '500ms'; a size is bytes, or such as '512MiB'"},
    {"warm", "What is already loaded when the job starts"},
};

// Strings that name something on the host, though not always by a path.
constexpr std::pair<std::string_view, std::string_view> own_titles[] = {{"repo.url", "RepoUrl"}, {"image", "Image"}};

std::string_view looked_up(std::span<const std::pair<std::string_view, std::string_view>> pairs, std::string_view path,
                           std::string_view otherwise) {
  const auto found = std::ranges::find_if(pairs, [&](const auto& pair) { return pair.first == path; });
  return found != pairs.end() ? found->second : otherwise;
}

std::string description_of(const RequestField& field) {
  std::string text(looked_up(own_descriptions, field.path, field.flag.help != nullptr ? field.flag.help : ""));
  const std::string_view rule = field.range.problem != nullptr ? field.range.problem : "";
  if (rule.starts_with("must")) text += formatted(" ({})", rule);
  return text;
}

json::object type_of(const RequestField& field) {
  json::object type = field.member.schema();
  json::object& single = type.contains("items") ? type["items"].get_object() : type;
  if (field.needs.visit_paths != nullptr && single == json_schema::of_type("string"))
    single["title"] = looked_up(own_titles, field.path, "HostPath");
  return type;
}

// Null if there is none to show. A command has the values of its sandbox.
json::value default_of(const RequestField& field, std::optional<RequestKind> kind) {
  if (kind == RequestKind::command && field.scope == RequestField::Scope::inherited) return nullptr;
  Request usual;
  if (kind == RequestKind::sandbox) usual.limits.wall = usual_sandbox_wall;
  json::value value = field.member.write(usual);
  const bool is_empty = value == "" || value == json::array() || value == json::object();
  return is_empty ? nullptr : value;
}

json::array kinds_of(const RequestField& field) {
  json::array kinds;
  for (size_t i = 0; i < std::size(request_kind_names); ++i) {
    if (field.belongs_to(static_cast<RequestKind>(i))) kinds.emplace_back(request_kind_names[i]);
  }
  return kinds;
}

void add_field(json::object& object, const RequestField& field, std::optional<RequestKind> kind) {
  // Null counts as absent, so all but a required field may have it.
  const bool is_required = field.path == "repo.url";
  json::object schema = is_required ? type_of(field) : json_schema::nullable(type_of(field));
  schema["description"] = description_of(field);
  if (json::value usual = default_of(field, kind); !usual.is_null()) schema["default"] = std::move(usual);
  if (field.digest == RequestField::Digest::concealed) schema["writeOnly"] = true;
  schema["x-kinds"] = kinds_of(field);
  (is_required ? json_schema::add_required : json_schema::add_property)(object, field.name(), std::move(schema));
}

// The object for "limits" or another part. It is made if it is not there.
json::object& part_in(json::object& request, std::string_view name) {
  json::value& part = request["properties"].get_object()[name];
  if (part.is_null()) {
    std::string title(name);
    title[0] = static_cast<char>(std::toupper(title[0]));
    part = json_schema::nullable(field_types::closed_object(title, looked_up(own_descriptions, name, "")));
  }
  return part.get_object();
}

// A field of another kind of request may stand there as null. As a pattern it stays out of the lists that tools show.
void allow_only_null(json::object& object, std::string_view name) {
  json::object& patterns = object.emplace("patternProperties", json::object()).first->value().get_object();
  patterns[formatted("^{}$", name)] = json_schema::of_type("null");
}

}  // namespace

json::object request_schema(std::optional<RequestKind> kind) {
  json::object request = field_types::closed_object("Request", "What to run, and in what sandbox");
  json::object version = json_schema::nullable(field_types::schema(uint64_t{}));
  version.insert({{"maximum", 1}, {"default", 1}, {"description", "Of this format"}});
  json_schema::add_property(request, "version", std::move(version));
  for (const RequestField& field : request_fields()) {
    json::object& object = field.is_nested() ? part_in(request, field.top()) : request;
    if (!kind || field.belongs_to(*kind)) {
      add_field(object, field, kind);
    } else {
      allow_only_null(object, field.name());
    }
  }
  return json_schema::document(request);
}

}  // namespace entomb
