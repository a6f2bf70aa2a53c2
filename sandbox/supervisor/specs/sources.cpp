#include "sandbox/supervisor/specs/sources.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/supervisor/specs/owner_view.hpp"
#include "sandbox/supervisor/specs/proxy_settings.hpp"

namespace entomb {
namespace {

using Attachment = SandboxSpec::Attachment;
using MountKind = wire::Mount::Kind;

Result<> look_up(Attachment& attachment, const HostAccess& access, const JobIdentity& identity) {
  if (attachment.owner) return success();
  ENTOMB_LET(const Fd source, attachment.use ? access.open(*attachment.use, attachment.from, O_PATH)
                                             : open_at(AT_FDCWD, attachment.from, O_PATH));
  struct stat status{};
  ::fstat(source.get(), &status);
  attachment.folder = S_ISDIR(status.st_mode);
  attachment.device = status.st_dev;
  attachment.inode = status.st_ino;
  const bool overlay = attachment.kind == MountKind::overlay;
  if (!attachment.folder && (overlay || !S_ISREG(status.st_mode))) {
    return make_error(ErrorCode::system, "{} is {} a folder", quote(attachment.from),
                      overlay ? "not" : "neither a file nor");
  }
  if (!identity.privileged || status.st_uid == identity.uid || !(overlay || attachment.use == HostAccess::Use::repo)) {
    return success();
  }
  auto tree = mount_as_owner(source, identity);
  if (tree) attachment.tree = std::make_shared<const Fd>(std::move(tree.value()));
  // A repository that all may read does without.
  if (tree || !overlay) return success();
  return make_error(ErrorCode::system, "the job could not write to {} ({}); chown it to {}, or copy it in with --input",
                    quote(attachment.from), tree.error().message, identity.uid);
}

void add_attachments(const Request& request, const FileAccess& file_access, Sources& sources) {
  auto& attachments = sources.spec.attachments;
  if (sources.scratch) {
    attachments.push_back({"scratch", sources.scratch->path, "", MountKind::scratch, HostAccess::Use::scratch});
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
  std::ranges::sort(attachments, {}, &Attachment::to);
}

}  // namespace

bool has_host_sources(const Request& request) {
  return !request.mounts.empty() || !request.overlays.empty() || !request.scratch.empty() ||
         !request.network.allow.empty();
}

Result<Sources> find_sources(const Request& request, SandboxSpec spec, const FileAccess& file_access,
                             const JobIdentity& identity) {
  spec.pinned = !request.limits.cores.empty();
  spec.proxied = !request.network.allow.empty();
  spec.explained = request.explain;
  Sources sources{std::move(spec)};
  if (!request.scratch.empty()) {
    ENTOMB_LET(Scratch scratch,
               in_field("scratch", ErrorCode::mount_failed, make_scratch(request, identity, file_access.access)));
    sources.scratch.emplace(std::move(scratch));
  }
  add_attachments(request, file_access, sources);
  size_t text_size = 0;
  for (Attachment& attachment : sources.spec.attachments) {
    ENTOMB_TRY(in_field(attachment.field, ErrorCode::mount_failed, look_up(attachment, file_access.access, identity)));
    text_size += attachment.from.size() + attachment.to.size() + 2;
  }
  if (text_size > sizeof(wire::BuildOrder::text)) {
    return make_error(ErrorCode::invalid_request, "mounts: the paths are longer than {} bytes in all",
                      sizeof(wire::BuildOrder::text));
  }
  return sources;
}

}  // namespace entomb
