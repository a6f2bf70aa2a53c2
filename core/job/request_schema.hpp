#pragma once

#include "core/job/request_fields.hpp"

namespace entomb {

constexpr std::string_view request_kind_names[] = {"job", "sandbox", "command"};  // In the order of RequestKind.

// The JSON Schema of one kind of request, or of any. It refuses nothing that Entomb takes. Entomb refuses more, since
// the schema has the fields and their types, but not what validate() and a policy judge.
json::object request_schema(std::optional<RequestKind> kind);

}  // namespace entomb
