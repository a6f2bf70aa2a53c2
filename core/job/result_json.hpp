#pragma once

#include "core/job/job_result.hpp"
#include "core/text/json.hpp"

namespace entomb {

json::object to_json(const JobResult& result);
json::array to_json(const std::vector<Artifact>& artifacts);
json::object to_json(const Artifact& artifact);
// The result without its bulk: each stream has only its figures, and the list of artifacts is empty.
json::object outline_of(const JobResult& result);

Result<JobResult> read_result(const json::value& document);
Result<JobResult> parse_result(std::string_view text);

// The JSON Schema of what to_json() writes.
json::object result_schema();

}  // namespace entomb
