#include "sandbox/supervisor/specs/sandbox_spec.hpp"

#include <algorithm>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"

namespace entomb {
namespace {

using Attachment = SandboxSpec::Attachment;

bool is_in_root(const Attachment& attachment, const std::vector<Attachment>& all) {
  const auto covers = [&](std::string_view folder) { return !folder.empty() && is_within(attachment.to, folder); };
  constexpr std::string_view writable[] = {workspace_path, home_path, "/tmp", "/var/tmp", "/dev/shm"};
  constexpr std::string_view links_to_those[] = {"/run/shm/", "/run/lock/", "/var/lock/", "/var/run/lock/"};
  const auto leads_through = [&](std::string_view link) { return attachment.to.starts_with(link); };
  return !attachment.to.empty() && std::ranges::none_of(writable, covers) &&
         std::ranges::none_of(links_to_those, leads_through) &&
         std::none_of(all.data(), &attachment, [&](const Attachment& earlier) { return covers(earlier.to); });
}

}  // namespace

bool SandboxSpec::is_single_use() const {
  return std::any_of(attachments.begin(), attachments.end(), [](const Attachment& attachment) {
    return attachment.owner || attachment.tree || attachment.kind == wire::Mount::Kind::scratch;
  });
}

std::string build_order(const SandboxSpec& spec, uint64_t group, std::vector<Fd>& fds) {
  wire::BuildOrder order;
  order.piped_stdin = spec.piped_stdin;
  order.pinned = spec.pinned;
  order.proxied = spec.proxied;
  order.explained = spec.explained;
  order.open = spec.open;
  order.resident = spec.resident;
  order.group = group;
  const Limits usual;
  order.workspace = {usual.workspace.bytes, usual.files};
  uint32_t text_size = 0;
  const auto add_text = [&](const std::string& text) {
    std::copy_n(text.c_str(), text.size() + 1, &order.text[text_size]);
    return std::exchange(text_size, static_cast<uint32_t>(text_size + text.size() + 1));
  };
  std::string mount_points = spec.explained ? "explained" : "";
  for (const Attachment& attachment : spec.attachments) {
    const bool in_root = is_in_root(attachment, spec.attachments);
    using enum wire::Mount::Origin;
    const auto origin = attachment.tree ? tree : attachment.owner ? closed_sandbox : host;
    if (origin != host)
      fds.emplace_back(
          ::fcntl((origin == tree ? *attachment.tree : attachment.owner->mounts).get(), F_DUPFD_CLOEXEC, 0));
    order.mounts.at(order.mount_count++) = {attachment.device,       attachment.inode, add_text(attachment.from),
                                            add_text(attachment.to), attachment.kind,  origin,
                                            attachment.folder,       in_root};
    order.covers_cgroups |= attachment.to == "/sys" || is_within(attachment.to, "/sys/fs");
    if (in_root) mount_points.append(attachment.to).append(attachment.folder ? "/" : "").push_back('\0');
  }
  if (!mount_points.empty()) order.root_key = std::stoull(digest_of(mount_points).substr(7, 16), nullptr, 16);
  return {reinterpret_cast<const char*>(&order), offsetof(wire::BuildOrder, text) + text_size};
}

}  // namespace entomb
