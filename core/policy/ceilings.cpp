#include "core/policy/ceilings.hpp"

#include "core/base/format.hpp"

namespace entomb {

Request ceilings_of(const Grants& grants, RequestKind kind) {
  Request highest = grants.max.request;
  if (kind != RequestKind::job && !grants.max.has("limits.wall")) highest.limits.wall = usual_sandbox_wall;
  // It lets a job use no more memory, so it needs no grant.
  if (!grants.max.has("limits.on_memory_limit")) highest.limits.on_memory_limit = OnMemoryLimit::kill_process;
  return highest;
}

Result<> apply_ceilings(const GivenRequest& asked, RequestKind kind, const Grants& grants, Request& request) {
  const Request highest = ceilings_of(grants, kind);
  request.limits.output = request.limits.kept_output();
  for (const RequestField& field : request_fields()) {
    if (field.bound != RequestField::Bound::ceiling || !field.belongs_to(kind)) continue;
    if (field.member.is_under(request, highest)) continue;
    if (asked.has(field)) {
      return make_error(ErrorCode::denied, "the policy allows at most {}", field.member.text(highest))
          .with_field(field.path);
    }
    if (grants.max.has(field)) field.member.put_over(highest, request);
  }
  if (grants.max.has("limits.stack") && !request.limits.stack_ceiling() && highest.limits.stack != unlimited_size)
    request.limits.hard_stack = highest.limits.stack;
  return success();
}

}  // namespace entomb
