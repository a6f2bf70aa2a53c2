#pragma once

#include "core/job/request_fields.hpp"
#include "core/text/json.hpp"

namespace entomb {

// Where the field stands in a request's JSON. The place is made if it is not there.
json::value& place_of(const RequestField& field, json::object& request);

// Reads the fields and their types; validate() judges the values. On an error `request` still holds what could be
// read, so that a refusal can carry its key and labels.
Result<> read_request(const json::value& document, GivenRequest& read);
Result<> read_request(const json::value& document, Request& request);
Result<> parse_request(std::string_view text, Request& request);

// Adds the fields of `lower` to `upper`. Lists are joined and objects merged; otherwise `upper` wins.
void merge_under(json::object& upper, const json::object& lower);

// The canonical form: fixed order, the limits spelled out, nothing empty.
json::object to_json(const Request& request);
// Only what was given, so that a server can tell that from the defaults.
json::object to_json(const GivenRequest& given);

// The digest of the canonical form. Environment values and inline standard input enter it only keyed with `secret`,
// so that whoever reads a digest cannot test guesses at them.
std::string request_digest(const Request& request, std::string_view secret);

// For a request that stands inside another document.
void read_request_in(const Field& object, Request& request);

}  // namespace entomb
