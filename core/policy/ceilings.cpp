#include "core/policy/ceilings.hpp"

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

Request ceilings_of(const Grants& grants, RequestKind kind) {
  Request highest = grants.max.request;
  if (kind != RequestKind::job && !grants.max.has("limits.wall")) highest.limits.wall = usual_sandbox_wall;
  // It lets a job use no more memory, so it needs no grant.
  if (!grants.max.has("limits.on_memory_limit")) highest.limits.on_memory_limit = OnMemoryLimit::kill_process;
  // A command could as well sleep for that long.
  if (!grants.max.has("limits.linger")) highest.limits.linger = std::chrono::seconds(2);
  return highest;
}

Result<> apply_ceilings(const GivenRequest& asked, RequestKind kind, const Principal& principal, Request& request) {
  const Grants& grants = *principal.grants();
  const Request highest = ceilings_of(grants, kind);
  request.limits.output = request.limits.kept_output();
  for (const RequestField& field : request_fields()) {
    if (!field.is_limit() || !field.belongs_to(kind)) continue;
    if (field.member.is_under(request, highest)) continue;
    if (asked.has(field)) {
      // Inspect's adapter reads the ceiling from the first words.
      return make_error(ErrorCode::denied, "the policy allows at most {} for {}", field.member.text(highest),
                        quote(principal.name()))
          .with_field(field.path)
          .with_fix(advise_ceiling(principal, field, request));
    }
    if (grants.max.has(field)) field.member.put_over(highest, request);
  }
  if (grants.max.has("limits.stack") && !request.limits.stack_ceiling() && highest.limits.stack != unlimited_size)
    request.limits.hard_stack = highest.limits.stack;
  return success();
}

std::string advise_ceiling(const Principal& principal, const RequestField& field, const Request& request) {
  // A count or a list of cores reads the same in JSON and in TOML. Any other limit is clearer as text, with its unit.
  const json::value written = field.member.write(request);
  if (written.is_null() || written == json::array())
    return formatted("remove `{}` from `max` in {}", field.name(), principal.place_of("max").table);
  const std::string text = field.member.text(request);
  const bool is_bare = written.is_array() || json_text(written) == text;
  return advise_member(principal.place_of("max"), field.name(), is_bare ? json_text(written) : '"' + text + '"');
}

}  // namespace entomb
