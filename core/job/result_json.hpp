#pragma once

#include "core/job/job_result.hpp"
#include "core/text/json.hpp"

namespace entomb {

json::object to_json(const JobResult& result);

}  // namespace entomb
