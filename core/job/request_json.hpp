#pragma once

#include "core/job/request.hpp"
#include "core/text/json.hpp"

namespace entomb {

// The fields of `limits`.
constexpr std::string_view limit_names[] = {
    "wall",  "cpu",         "memory",          "pids",      "stack",          "workspace",
    "files", "output",      "on_output_limit", "artifacts", "artifact_files", "grace",
    "cores", "connections", "traffic"};

// Reads the fields and their types; validate() judges the values. On an error `request` still holds what could be
// read, so that a refusal can carry its key and labels.
Result<> read_request(const json::value& document, Request& request);
Result<> parse_request(std::string_view text, Request& request);

// Adds the fields of `lower` to `upper`. Lists are joined and objects merged; otherwise `upper` wins.
void merge_under(json::object& upper, const json::object& lower);

// The canonical form: fixed order, the limits spelled out, nothing empty.
json::object to_json(const Request& request);

// The digest of the canonical form. Environment values and inline standard input enter it only keyed with `secret`,
// so that whoever reads a digest cannot test guesses at them.
std::string request_digest(const Request& request, std::string_view secret);

}  // namespace entomb
