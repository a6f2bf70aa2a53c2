#include "sandbox/supervisor/specs/plain_targets.hpp"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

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

// In the root that the launcher builds.
std::string resolve_on_host(std::string target) {
  constexpr std::pair<std::string_view, std::string_view> links[] = {
      {"/var/run/", "/run/"}, {"/var/lock/", "/tmp/"}, {"/run/lock/", "/tmp/"}, {"/run/shm/", "/dev/shm/"}};
  for (const auto& [link, folder] : links) {
    if (target.starts_with(link)) target.replace(0, link.size(), folder);
  }
  if (is_within(target, "/var/tmp")) return target.substr(std::strlen("/var"));
  constexpr std::string_view of_host[] = {"/usr/", "/bin/", "/sbin/", "/lib/", "/lib32/", "/lib64/", "/libx32/"};
  if (std::ranges::none_of(of_host, [&](std::string_view folder) { return target.starts_with(folder); })) return target;
  std::error_code unreadable;
  const std::string real = std::filesystem::weakly_canonical(target, unreadable);
  return is_within(real, "/usr") ? real : target;
}

}  // namespace

Result<> make_targets_plain(const Fd& image, std::vector<SandboxSpec::Attachment>& attachments) {
  std::set<std::string> taken;
  for (SandboxSpec::Attachment& attachment : attachments) {
    std::string& target = attachment.to;
    if (target.size() <= 1) continue;
    const bool was_workspace = target == workspace_path;
    if (!is_in_writable_folder(target)) target = image ? resolve_in(image, target) : resolve_on_host(target);
    const bool is_own =
        is_sandboxs_own(target) || (image && is_within(target, "/sys")) || (target == workspace_path && !was_workspace);
    if (is_own || !taken.insert(target).second) {
      return make_error(ErrorCode::mount_failed, "it leads to {}, which is {}", quote(target),
                        is_own ? "the sandbox's own" : "another mount's place")
          .with_field(attachment.field);
    }
  }
  return success();
}

}  // namespace entomb
