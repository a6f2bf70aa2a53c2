#include "sandbox/supervisor/specs/sources.hpp"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/supervisor/specs/owner_view.hpp"
#include "sandbox/supervisor/specs/plain_targets.hpp"
#include "sandbox/supervisor/specs/preload.hpp"
#include "sandbox/supervisor/specs/proxy_settings.hpp"

namespace entomb {
namespace {

using Attachment = SandboxSpec::Attachment;
using MountKind = wire::Mount::Kind;

Result<> look_up(Attachment& attachment, const wire::Users& users, const HostAccess& access,
                 const JobIdentity& identity) {
  if (attachment.owner) return success();
  ENTOMB_LET(const Fd source, attachment.use ? access.open(*attachment.use, attachment.from, O_PATH)
                                             : open_at(AT_FDCWD, attachment.from, O_PATH));
  struct stat status{};
  ::fstat(source.get(), &status);
  attachment.folder = S_ISDIR(status.st_mode);
  attachment.device = status.st_dev;
  attachment.inode = status.st_ino;
  const bool is_image = attachment.kind == MountKind::image;
  const bool is_written = attachment.kind == MountKind::overlay || (is_image && !users.is_job());
  if (!attachment.folder && (is_written || is_image || !S_ISREG(status.st_mode))) {
    return make_error(ErrorCode::system, "{} is {} a folder", quote(attachment.from),
                      is_written || is_image ? "not" : "neither a file nor");
  }
  const bool is_read_by_helper = attachment.use == HostAccess::Use::repo || attachment.use == HostAccess::Use::input ||
                                 (attachment.use == HostAccess::Use::image && !is_image);
  const bool needs_mapping = attachment.use && status.st_uid != identity.uid && (is_written || is_read_by_helper);
  if (!identity.privileged || !needs_mapping) return success();
  auto detached = mount_as_owner(source, identity, attachment.use == HostAccess::Use::image);
  if (detached) attachment.detached = std::make_shared<const Fd>(std::move(detached.value()));
  // What all may read does without.
  if (detached || !is_written) return success();
  return make_error(ErrorCode::system, "the job could not write to {} ({}); chown it to {}, or copy it in with --input",
                    quote(attachment.from), detached.error().message, identity.uid);
}

void attach_what_is_named(const Request& request, const FileAccess& file_access, Sources& sources) {
  auto& attachments = sources.spec.attachments;
  if (sources.scratch) {
    const auto use = request.scratch.empty() ? std::nullopt : std::optional(HostAccess::Use::scratch);
    attachments.push_back({use ? "scratch" : "limits.disk", sources.scratch->path, "", MountKind::scratch, use});
  }
  if (file_access.checkout && request.repo && request.repo->overlay) {
    const std::string workspace(workspace_path);
    attachments.push_back({.field = "repo",
                           .from = workspace,
                           .to = workspace,
                           .kind = MountKind::overlay,
                           .owner = file_access.checkout});
  }
  for (const auto& [field, mounts, kind] : {std::tuple{"mounts", &request.mounts, MountKind::read_only},
                                            {"overlays", &request.overlays, MountKind::overlay}}) {
    for (const Mount& mount : *mounts) {
      attachments.push_back(
          {formatted("{}[{}]", field, &mount - mounts->data()), absolute_path(mount.from), target_of(mount), kind});
    }
  }
  if (const auto bundle = sources.spec.proxied ? find_certificates() : std::nullopt) {
    attachments.push_back({"network: the CA certificates ($SSL_CERT_FILE, or the host's)", *bundle,
                           std::string(certificates_path), MountKind::read_only, std::nullopt});
  }
}

// A checkout is copied into a cache that lies in the workspace. An overlay of it would lie beneath the cache, unseen.
Result<> check_checkout_is_not_hidden(const Request& request, const SandboxFiles& checkout) {
  for (const Cache& cache : request.caches) {
    const std::string target = target_of(cache, request);
    if (target == workspace_path || !is_within(target, workspace_path)) continue;
    const std::string place = target.substr(workspace_path.size() + 1);
    const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    if (Fd(static_cast<int>(::syscall(SYS_openat2, checkout.workspace.get(), place.c_str(), &how, sizeof how)))) {
      return make_error(ErrorCode::mount_failed, "the cache {} would hide the commit's {}", quote(cache.name),
                        quote(place))
          .with_field("repo.overlay")
          .with_fix("leave out --repo-overlay, or put the cache elsewhere");
    }
  }
  return success();
}

}  // namespace

bool has_host_sources(const Request& request) {
  return !request.mounts.empty() || !request.overlays.empty() || request.is_on_disk() || request.network.is_wanted() ||
         !request.preload.empty();
}

Result<Sources> find_sources(const Request& request, SandboxSpec spec, const LayerStack& image,
                             const FileAccess& file_access, const JobIdentity& identity, TreeStore& store) {
  if (file_access.checkout && request.repo && request.repo->overlay)
    ENTOMB_TRY(check_checkout_is_not_hidden(request, *file_access.checkout));
  Sources sources{std::move(spec)};
  if (!request.scratch.empty()) {
    ENTOMB_LET(Scratch scratch,
               in_field("scratch", ErrorCode::mount_failed, make_scratch(request, identity, file_access.access)));
    sources.scratch.emplace(std::move(scratch));
  } else if (sources.spec.is_on_watched_disk) {
    ENTOMB_LET(Scratch scratch, in_field("limits.disk", ErrorCode::mount_failed, make_scratch_in(store)));
    sources.scratch.emplace(std::move(scratch));
  }
  attach_what_is_named(request, file_access, sources);
  auto& attachments = sources.spec.attachments;
  for (Attachment& attachment : attachments) {
    ENTOMB_TRY(in_field(attachment.field, ErrorCode::mount_failed,
                        look_up(attachment, sources.spec.users, file_access.access, identity)));
  }
  if (!image.roots().empty() || sources.spec.plain_targets) ENTOMB_TRY(make_targets_plain(image, sources.spec));
  std::ranges::sort(attachments, {}, &Attachment::to);
  size_t text_size = sources.spec.home.size() + sources.spec.hostname.size() + 3;
  for (const Attachment& attachment : attachments)
    text_size += attachment.from.size() + attachment.to.size() + attachment.layers.size() + 3;
  if (text_size > sizeof(wire::BuildOrder::text)) {
    return make_error(ErrorCode::invalid_request, "mounts: the paths are longer than {} bytes in all",
                      sizeof(wire::BuildOrder::text));
  }
  ENTOMB_TRY(preload(request, file_access));
  return sources;
}

}  // namespace entomb
