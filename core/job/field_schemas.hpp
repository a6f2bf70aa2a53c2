#pragma once

#include "core/job/request.hpp"
#include "core/text/json_schema.hpp"

// The JSON Schema of each type of request field. It allows every form that field_types::read() takes, so a type that
// gains a form there gains it here. The argument only picks the overload.
namespace entomb::field_types {

json::object schema(bool);
json::object schema(uint64_t);
json::object schema(Size);
json::object schema(Cpus);
json::object schema(Duration);
json::object schema(const std::string&);
json::object schema(const Source&);
json::object schema(const Input&);
json::object schema(const Mount&);
json::object schema(const Cache&);
json::object schema(const Volume&);
json::object schema(const std::shared_ptr<const Request>&);
json::object schema(TerminalSize);
json::object schema(Control);
json::object schema(OnOutputLimit);
json::object schema(OnMemoryLimit);
json::object schema(const std::vector<unsigned>&);
json::object schema(const std::map<std::string, std::string>&);

template <class T>
json::object schema(const Inherited<T>&) {
  return schema(T());
}

template <class T>
json::object schema(const std::optional<T>&) {
  return schema(T());
}

template <std::ranges::range List>
json::object schema(const List&) {
  return json_schema::list_of(schema(typename List::value_type()));
}

// An object of a request. It may have no other properties than those that are then added.
json::object closed_object(std::string_view title, std::string_view description);

}  // namespace entomb::field_types
