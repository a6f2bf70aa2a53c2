#include "sandbox/helper/helper_key.hpp"

#include "core/base/digest.hpp"
#include "core/job/request_json.hpp"

namespace entomb {
namespace {

// The structured bindings here and below stop compiling when a member is added.
json::array key_parts_of(const SandboxSpec::Attachment& attachment) {
  const auto& [field, from, to, kind, use, owner, detached, folder, device, inode, writable_cache, layers, top,
               is_cache, is_volume, is_on_host] = attachment;
  require(!owner && !detached, "a helper that has a sandbox's files or a mount of its own cannot be shared");
  return {field,
          from,
          to,
          static_cast<int>(kind),
          use ? static_cast<int>(*use) : -1,
          folder,
          device,
          inode,
          writable_cache,
          layers,
          is_cache,
          is_volume,
          is_on_host,
          top.uid,
          top.gid,
          top.mode};
}

}  // namespace

std::string key_of(const HelperJob& job, const std::vector<std::string>& circumstances) {
  // Those from `id` on make no difference to what the helper does.
  const auto& [request, attachments, seal_home, user, id, program, on_output, in_use] = job;
  // The ceiling on the stack is the one limit that a request's JSON lacks.
  const Size stack_ceiling = request.limits.stack_ceiling().value_or(unlimited_size);
  json::array parts{stack_ceiling.bytes, seal_home, user ? user->name : ""};
  parts.emplace_back(to_json(request));
  for (const SandboxSpec::Attachment& attachment : attachments) parts.emplace_back(key_parts_of(attachment));
  for (const std::string& circumstance : circumstances) parts.emplace_back(circumstance);
  return digest_of(json_text(parts));
}

}  // namespace entomb
