#include "core/text/json_schema.hpp"

namespace entomb::json_schema {

json::object of_type(std::string_view type) { return {{"type", type}}; }
json::object list_of(json::object item) { return {{"type", "array"}, {"items", std::move(item)}}; }
json::object map_of_strings() { return {{"type", "object"}, {"additionalProperties", of_type("string")}}; }
json::object self() { return {{"$ref", "#"}}; }

json::object one_of(std::span<const std::string_view> names) {
  return {{"type", "string"}, {"enum", json::array(names.begin(), names.end())}};
}

json::object titled(std::string_view title, json::object schema) {
  schema["title"] = title;
  return schema;
}

json::object described(json::object schema, std::string_view description) {
  schema["description"] = description;
  return schema;
}

json::object nullable(json::object schema) {
  json::value* const type = schema.if_contains("type");
  if (type == nullptr) return {{"anyOf", json::array{std::move(schema), of_type("null")}}};
  if (type->is_string()) *type = json::array(1, *type);
  type->get_array().emplace_back("null");
  if (json::value* const names = schema.if_contains("enum")) names->get_array().emplace_back(nullptr);
  if (json::value* const forms = schema.if_contains("oneOf")) forms->get_array().emplace_back(of_type("null"));
  return schema;
}

json::object object(std::string_view title, std::string_view description) {
  return {{"title", title}, {"description", description}, {"type", "object"}, {"properties", json::object()}};
}

void add_property(json::object& object, std::string_view name, json::object schema) {
  object["properties"].get_object()[name] = std::move(schema);
}

void add_required(json::object& object, std::string_view name, json::object schema) {
  add_property(object, name, std::move(schema));
  object.emplace("required", json::array()).first->value().get_array().emplace_back(name);
}

json::object document(const json::object& root) {
  json::object whole{{"$schema", "https://json-schema.org/draft/2020-12/schema"}};
  whole.insert(root.begin(), root.end());
  return whole;
}

}  // namespace entomb::json_schema
