#include "core/job/request_json.hpp"

#include <algorithm>
#include <boost/json/serialize.hpp>

#include "core/base/digest.hpp"
#include "core/base/format.hpp"

namespace entomb {
namespace {

// The names that may stand in the object `part`, or in the request itself if that is empty.
std::vector<std::string_view> names_in(std::string_view part) {
  std::vector<std::string_view> names;
  if (part.empty()) names.emplace_back("version");
  for (const RequestField& field : request_fields()) {
    if (part.empty()) names.push_back(field.top());
    if (field.top() == part) names.push_back(field.name());
  }
  return names;
}

// The table keeps the fields of a part together.
bool begins_part(const RequestField& field) { return field.is_nested() && (&field - 1)->top() != field.top(); }

// validate() has each list's own bound. This one spares reading a list that is past all of those.
constexpr size_t longest_usual_list = 1024;
bool is_overlong_list(const RequestField& field, const Field& value) {
  if (field.path == "argv" || field.path == "inputs" || !value) return false;
  return value.value().is_array() && value.value().get_array().size() > longest_usual_list;
}

template <class Visit>
void for_each_given(const Field& object, const Visit& visit) {
  if (!object || !object.value().is_object()) return;
  for (const RequestField& field : request_fields()) {
    if (!object.value().get_object().contains(field.top())) continue;
    const Field top = object[field.top()];
    if (begins_part(field)) top.allow(names_in(field.top()));
    const Field value = field.is_nested() ? top[field.name()] : top;
    const bool is_required = top && field.path == "repo.url";
    if (value || is_required) visit(field, value);
  }
}

GivenRequest::Marks given_in(const Field& object) {
  GivenRequest marked;
  for_each_given(object, [&](const RequestField& field, const Field&) { marked.mark(field); });
  return marked.given;
}

template <class Wanted>
json::object write_fields(const Request& request, const Wanted& is_wanted) {
  json::object object{{"version", 1}};
  for (const RequestField& field : request_fields()) {
    if ((field.top() == "repo" && !request.repo) || !is_wanted(field)) continue;
    place_of(field, object) = field.member.write(request);
  }
  return object;
}

}  // namespace

json::value& place_of(const RequestField& field, json::object& request) {
  json::value& top = request[field.top()];
  if (!field.is_nested()) return top;
  return (top.is_object() ? top.get_object() : top.emplace_object())[field.name()];
}

void read_request_in(const Field& object, Request& request) {
  uint64_t version = 1;
  object["version"].read(version);
  if (version != 1) object["version"].fail("this release reads version 1");
  object.allow(names_in(""));
  for_each_given(object, [&](const RequestField& field, const Field& value) {
    if (is_overlong_list(field, value)) return value.fail(formatted("more than {}", longest_usual_list));
    field.member.read(value, request);
  });
}

Result<> read_request(const json::value& document, GivenRequest& read) {
  if (!document.is_object()) {
    return make_error(ErrorCode::invalid_request, "{}",
                      R"(a request is a JSON object, such as {"argv": ["echo", "hi"]})");
  }
  std::optional<Error> error;
  const Field root(document, error);
  read_request_in(root, read.request);
  read.given |= given_in(root);
  if (read.request.partner) read.given_of_partner |= given_in(root["partner"]);
  if (error) return *error;
  return success();
}

Result<> read_request(const json::value& document, Request& request) {
  GivenRequest read{std::move(request)};
  auto outcome = read_request(document, read);
  request = std::move(read.request);
  return outcome;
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
  return write_fields(request, [&](const RequestField& field) {
    return field.digest == RequestField::Digest::always || !field.member.is_default(request);
  });
}

// A limit that is given at its default still matters, since it is then judged by a policy, and not inherited.
json::object to_json(const GivenRequest& given) {
  json::object object = write_fields(given.request, [&](const RequestField& field) {
    if (field.path == "repo.url") return true;  // An empty one is a mistake, which the server must see.
    return field.is_limit() ? given.has(field) : !field.member.is_default(given.request);
  });
  if (given.request.partner) object["partner"] = to_json(given.partner());
  return object;
}

std::string request_digest(const Request& request, std::string_view secret) {
  json::object canonical = to_json(request);
  // Standard input holds no secret when it names a file.
  const bool names_stdin = request.standard_input && !std::holds_alternative<Bytes>(*request.standard_input);
  for (const RequestField& field : request_fields()) {
    if (field.digest != RequestField::Digest::concealed || field.member.is_default(request)) continue;
    if (field.path == "stdin" && names_stdin) continue;
    json::value& value = place_of(field, canonical);
    value = digest_of(std::string(secret) + digest_of(json::serialize(value)));
  }
  return digest_of(json::serialize(canonical));
}

}  // namespace entomb
