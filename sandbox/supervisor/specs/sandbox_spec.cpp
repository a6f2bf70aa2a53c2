#include "sandbox/supervisor/specs/sandbox_spec.hpp"

#include <algorithm>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"

namespace entomb {
namespace {

using Attachment = SandboxSpec::Attachment;

// The launcher's root has links to the writable folders.
bool leads_to_writable_folder(const std::string& path) {
  constexpr std::string_view links[] = {"/run/shm/", "/run/lock/", "/var/lock/", "/var/run/lock/"};
  return is_within(path, "/var/tmp") ||
         std::ranges::any_of(links, [&](std::string_view link) { return path.starts_with(link); });
}

// Scratch has no target, and an image's is "/".
bool is_in_root(const Attachment& attachment, const SandboxSpec& spec) {
  const auto covers = [&](const Attachment& earlier) {
    return earlier.to.size() > 1 && is_within(attachment.to, earlier.to);
  };
  return attachment.to.size() > 1 && !spec.has_place_for(attachment.to) &&
         std::none_of(spec.attachments.data(), &attachment, covers);
}

// Adds the fd that such an origin takes.
wire::Mount::Origin pass_origin(const Attachment& attachment, std::vector<Fd>& fds) {
  using enum wire::Mount::Origin;
  if (!attachment.detached && !attachment.owner) return host;
  const Fd& source = attachment.detached ? *attachment.detached : attachment.owner->mounts;
  fds.emplace_back(::fcntl(source.get(), F_DUPFD_CLOEXEC, 0));
  return attachment.detached ? detached : closed_sandbox;
}

// What the launcher's root depends on, besides its mount points. It is empty for the usual root.
std::string traits_of_root(const SandboxSpec& spec) {
  if (!spec.explained && !spec.intercepted && spec.hostname.empty()) return {};
  return formatted("{} {} {} {} ", spec.explained, spec.intercepted, spec.member, spec.hostname);
}

}  // namespace

SandboxSpec spec_for(const Request& request, const Plan& plan, std::vector<Attachment> attachments) {
  return {
      .open = plan.kind == RequestKind::sandbox,
      .piped_stdin = plan.has_stdin_pipe(),
      .is_fork = plan.root == Plan::Root::fork,
      // A checkout takes the place of what the image has there. A fork has its own already, and a template must not
      // import from there.
      .blank_workspace = plan.role == Plan::Role::helper ||
                         (plan.root != Plan::Root::host && plan.root != Plan::Root::fork && request.repo.has_value()),
      .is_on_watched_disk = plan.storage == Plan::Storage::disk,
      .plain_targets = plan.root != Plan::Root::host || !request.caches.empty() || !request.volumes.empty(),
      .pinned = !request.limits.cores.empty(),
      .cpu_thousandths = request.limits.cpus.value_or(Cpus()).thousandths,
      .proxied = plan.network != Plan::Network::none,
      .intercepted = plan.network >= Plan::Network::rules,
      .hostname = request.network.hostname,
      .explained = request.explain,
      .attachments = std::move(attachments)};
}

bool is_in_writable_folder(std::string_view path) {
  constexpr std::string_view writable[] = {workspace_path, home_path, "/tmp", "/dev/shm"};
  return std::ranges::any_of(writable, [&](std::string_view folder) { return is_within(path, folder); });
}

bool SandboxSpec::has_place_for(std::string_view path) const {
  return is_bare ? is_within(path, "/dev/shm") : is_in_writable_folder(path);
}

bool SandboxSpec::is_single_use() const {
  return std::any_of(attachments.begin(), attachments.end(), [](const Attachment& attachment) {
    // An overlay would not notice that a folder which is used as an image has changed since the last job.
    return attachment.owner || attachment.detached || attachment.kind == wire::Mount::Kind::scratch ||
           attachment.use == HostAccess::Use::image;
  });
}

std::string build_order(const SandboxSpec& spec, uint64_t group, std::vector<Fd>& fds) {
  wire::BuildOrder order;
  order.piped_stdin = spec.piped_stdin;
  order.users = spec.users;
  order.is_fork = spec.is_fork;
  order.is_bare = spec.is_bare;
  order.blank_workspace = spec.blank_workspace;
  order.is_on_watched_disk = spec.is_on_watched_disk;
  order.plain_targets = spec.plain_targets;
  order.pinned = spec.pinned;
  order.cpu_thousandths = spec.cpu_thousandths;
  order.proxied = spec.proxied;
  order.intercepted = spec.intercepted;
  order.member = spec.member;
  order.explained = spec.explained;
  order.open = spec.open;
  order.resident = spec.resident;
  order.group = group;
  const Limits usual;
  order.workspace = {usual.workspace.bytes, usual.files};
  order.text[0] = '\0';  // So that an offset of 0 can stand for none.
  uint32_t text_size = 1;
  const auto add_text = [&](const std::string& text) {
    std::copy_n(text.c_str(), text.size() + 1, &order.text[text_size]);
    return std::exchange(text_size, static_cast<uint32_t>(text_size + text.size() + 1));
  };
  if (!spec.home.empty()) order.home = add_text(spec.home);
  if (!spec.hostname.empty()) order.hostname = add_text(spec.hostname);
  std::string traits = traits_of_root(spec);
  for (const Attachment& attachment : spec.attachments) {
    // An image comes before all that is mounted in it.
    if (attachment.kind == wire::Mount::Kind::image) order.image = static_cast<int>(order.mount_count);
    order.image_is_on_host |= attachment.is_on_host;
    const bool is_in_home = !spec.home.empty() && is_within(attachment.to, spec.home);
    const bool needs_mount_point = !is_in_home && is_in_root(attachment, spec);
    const bool in_image = needs_mount_point && order.has_image_root();
    const bool in_root = needs_mount_point && !in_image && !leads_to_writable_folder(attachment.to);
    order.mounts.at(order.mount_count++) = {.device = attachment.device,
                                            .inode = attachment.inode,
                                            .from = add_text(attachment.from),
                                            .to = add_text(attachment.to),
                                            .layers = attachment.layers.empty() ? 0 : add_text(attachment.layers),
                                            .top = attachment.top,
                                            .kind = attachment.kind,
                                            .origin = pass_origin(attachment, fds),
                                            .folder = attachment.folder,
                                            .is_cache = attachment.is_cache,
                                            .is_volume = attachment.is_volume,
                                            .is_writable_cache = !attachment.writable_cache.empty(),
                                            .in_root = in_root,
                                            .in_image = in_image};
    order.covers_cgroups |= attachment.to == "/sys" || is_within(attachment.to, "/sys/fs");
    if (in_root) traits.append(attachment.to).append(attachment.folder ? "/" : "").push_back('\0');
  }
  if (!traits.empty()) order.root_key = std::stoull(digest_of(traits).substr(7, 16), nullptr, 16);
  return {reinterpret_cast<const char*>(&order), offsetof(wire::BuildOrder, text) + text_size};
}

}  // namespace entomb
