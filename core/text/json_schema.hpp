#pragma once

#include <span>

#include "core/text/json.hpp"

// The pieces that a JSON Schema (2020-12) is made of. A `title` is the name of a type, and so of a Python class.
namespace entomb::json_schema {

json::object of_type(std::string_view type);
json::object list_of(json::object item);
json::object map_of_strings();
json::object one_of(std::span<const std::string_view> names);
// The whole document's own schema, for a request or a result that holds another.
json::object self();

json::object titled(std::string_view title, json::object schema);
json::object described(json::object schema, std::string_view description);
json::object nullable(json::object schema);

// An object that has no properties yet.
json::object object(std::string_view title, std::string_view description);
void add_property(json::object& object, std::string_view name, json::object schema);
void add_required(json::object& object, std::string_view name, json::object schema);

// Makes a schema into a document of its own.
json::object document(const json::object& root);

}  // namespace entomb::json_schema
