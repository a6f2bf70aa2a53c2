#include "sandbox/supervisor/specs/plain_targets.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/base/id_range.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// One that cannot be followed stays as it is, and fails when it is mounted on.
std::string resolve_in(const LayerStack& image, const std::string& target) {
  std::string plain = target;
  (void)as_owner_if_denied([&]() -> Result<> {
    // Init puts folders in these places, whatever the image has there.
    ENTOMB_LET(const std::string resolved,
               image.resolve(target, {"dev", "etc", "home", "home/job", "proc", "sys", "tmp", "workspace"}));
    plain = "/" + resolved;
    return success();
  });
  return plain;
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

Result<> make_targets_plain(const LayerStack& image, SandboxSpec& spec) {
  const bool has_image = !image.roots().empty();
  std::set<std::string> taken;
  for (SandboxSpec::Attachment& attachment : spec.attachments) {
    std::string& target = attachment.to;
    if (target.size() <= 1) continue;
    const bool was_workspace = target == workspace_path;
    if (!spec.has_place_for(target)) target = has_image ? resolve_in(image, target) : resolve_on_host(target);
    if (!spec.home.empty() && is_within(target, home_path)) target.replace(0, home_path.size(), spec.home);
    const bool is_own = is_sandboxs_own(target) || (has_image && is_within(target, "/sys")) ||
                        (target == workspace_path && !was_workspace);
    if (is_own || !taken.insert(target).second) {
      return make_error(ErrorCode::mount_failed, "it leads to {}, which is {}", quote(target),
                        is_own ? "the sandbox's own" : "another mount's place")
          .with_field(attachment.field);
    }
  }
  return success();
}

}  // namespace entomb
