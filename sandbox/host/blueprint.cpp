#include "sandbox/host/blueprint.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

using Attachment = Blueprint::Attachment;

Result<> look_up(Attachment& attachment) {
  struct stat source{};
  if (::stat(attachment.from.c_str(), &source) < 0) {
    return os_error(formatted("{}.from: cannot mount {}", attachment.field, quote(attachment.from)), errno,
                    "mount_failed");
  }
  if (!S_ISDIR(source.st_mode) && !S_ISREG(source.st_mode)) {
    return make_error("mount_failed", "{}.from: {} is neither a file nor a folder", attachment.field,
                      quote(attachment.from));
  }
  attachment.folder = S_ISDIR(source.st_mode);
  attachment.device = source.st_dev;
  attachment.inode = source.st_ino;
  return success();
}

bool is_in_root(const Attachment& attachment, const std::vector<Attachment>& all) {
  const auto covers = [&](std::string_view folder) { return is_within(attachment.to, folder); };
  return !covers(workspace_path) && !covers(home_path) && !covers("/tmp") && !covers("/var/tmp") &&
         !covers("/dev/shm") &&
         std::none_of(all.data(), &attachment, [&](const Attachment& earlier) { return covers(earlier.to); });
}

std::string bytes_of(const wire::Order& order, size_t text_size) {
  return {reinterpret_cast<const char*>(&order), offsetof(wire::Order, text) + text_size};
}

}  // namespace

Result<Blueprint> draw_blueprint(const Request& request, bool piped_stdin) {
  Blueprint blueprint{request.limits.workspace, request.limits.files, piped_stdin, !request.limits.cores.empty()};
  for (const Mount& mount : request.mounts) {
    blueprint.attachments.push_back(
        {formatted("mounts[{}]", &mount - request.mounts.data()), absolute_path(mount.from), target_of(mount)});
  }
  size_t text_size = 0;
  for (Attachment& attachment : blueprint.attachments) {
    ENTOMB_TRY(look_up(attachment));
    text_size += attachment.from.size() + attachment.to.size() + 2;
  }
  if (text_size > sizeof(wire::Order::text)) {
    return make_error("invalid_request", "mounts: the paths are longer than {} bytes in all",
                      sizeof(wire::Order::text));
  }
  std::sort(blueprint.attachments.begin(), blueprint.attachments.end(),
            [](const Attachment& a, const Attachment& b) { return a.to < b.to; });
  return blueprint;
}

std::string build_order(const Blueprint& blueprint, uint64_t group) {
  wire::Order order;
  order.piped_stdin = blueprint.piped_stdin;
  order.pinned = blueprint.pinned;
  order.group = group;
  order.workspace_bytes = blueprint.workspace.bytes;
  order.workspace_files = blueprint.files;
  uint32_t text_size = 0;
  const auto add_text = [&](const std::string& text) {
    std::copy_n(text.c_str(), text.size() + 1, &order.text[text_size]);
    return std::exchange(text_size, static_cast<uint32_t>(text_size + text.size() + 1));
  };
  std::string mount_points;
  for (const Attachment& attachment : blueprint.attachments) {
    const bool in_root = is_in_root(attachment, blueprint.attachments);
    order.mounts.at(order.mount_count++) = {
        attachment.device, attachment.inode, add_text(attachment.from), add_text(attachment.to), attachment.kind,
        attachment.folder, in_root};
    if (in_root) mount_points.append(attachment.to).append(attachment.folder ? "/" : "").push_back('\0');
  }
  if (!mount_points.empty()) order.root_key = std::stoull(digest_of(mount_points).substr(7, 16), nullptr, 16);
  return bytes_of(order, text_size);
}

std::string release_order(uint64_t group) {
  wire::Order order;
  order.kind = wire::Order::Kind::release;
  order.group = group;
  return bytes_of(order, 0).substr(0, offsetof(wire::Order, mounts));
}

}  // namespace entomb
