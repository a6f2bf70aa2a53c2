#include "sandbox/supervisor/specs/image_targets.hpp"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// The part that exists is resolved, and the rest stays as it is.
std::string resolve_in(const Fd& root, const std::string& target) {
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  const std::string top = path_of(root);
  for (size_t end = target.size(); end > 0;) {
    const std::string start = target.substr(0, end);
    const Fd found(static_cast<int>(::syscall(SYS_openat2, root.get(), start.c_str(), &how, sizeof how)));
    if (!found && errno == EAGAIN) continue;  // A rename or a mount anywhere on the host came in between.
    if (const std::string path = found ? path_of(found) : ""; is_within(path, top))
      return job_path("/" + path.substr(top.size()) + target.substr(end));
    end = target.rfind('/', end - 1);
  }
  return target;
}

}  // namespace

Result<> resolve_targets_in_image(const Fd& root, std::vector<SandboxSpec::Attachment>& attachments) {
  for (SandboxSpec::Attachment& attachment : attachments) {
    if (attachment.to.size() <= 1 || is_in_writable_folder(attachment.to)) continue;
    attachment.to = resolve_in(root, attachment.to);
    if (is_sandboxs_own(attachment.to) || is_within(attachment.to, "/sys")) {
      return make_error(ErrorCode::mount_failed, "in this image it leads to {}, which is the sandbox's own",
                        quote(attachment.to))
          .with_field(attachment.field);
    }
  }
  return success();
}

}  // namespace entomb
