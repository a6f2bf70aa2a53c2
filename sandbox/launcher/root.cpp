#include "sandbox/launcher/root.hpp"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>

#include "sandbox/launcher/furniture.hpp"
#include "sandbox/launcher/public_settings.hpp"
#include "sandbox/system/folder.hpp"
#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

// A template pins the files it was built from, such as ld.so.cache, which the host replaces on upgrades.
constexpr int64_t template_lifetime_ns = 10'000'000'000;

// Links into /usr on most hosts; folders on the rest.
constexpr const char* system_folders[] = {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};

// Public data that is too large to copy. With it comes /etc/java*, where the JDK keeps part of itself.
constexpr const char* shared_data[] = {
    "/etc/ld.so.cache", "/etc/mime.types",      "/etc/alternatives",       "/etc/fonts",
    "/etc/ssl/certs",   "/etc/crypto-policies", "/sys/devices/system/cpu", "/sys/devices/system/node"};
constexpr const char* devices[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"};

// What the root takes from the host: gathered while the host is in sight, and placed once it no longer is.
class Imports {
 public:
  // A path that the host lacks is left out.
  Try<> add_mount(const char* path, uint64_t attributes = MOUNT_ATTR_NODEV) {
    if (size_ == imports_.size()) return Failure{Step::root, E2BIG};
    auto mount = copy_mount(Step::root, path, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | attributes);
    if (!mount && mount.error().error == ENOENT) return success();
    ENTOMB_LET(imports_[size_].mount, std::move(mount));
    imports_[size_++].path = Text(path);
    return success();
  }

  Try<> add_link_or_mount(const char* path) {
    Import& import = imports_[size_];
    if (::readlink(path, import.link.data(), import.link.size() - 1) < 0) {
      return errno == EINVAL || errno == ENOENT ? add_mount(path) : Failure{Step::root, errno};
    }
    import.path = Text(path);
    ++size_;
    return success();
  }

  Try<> place() {
    for (const Import& import : std::span(imports_).first(size_)) {
      if (!import.mount) {
        ENTOMB_TRY(check(Step::root, ::symlink(import.link.data(), import.path.c_str())));
        continue;
      }
      struct stat source{};
      ENTOMB_TRY(check(Step::root, ::fstat(import.mount.get(), &source)));
      ENTOMB_TRY(make_path(Step::root, import.path.c_str(), S_ISDIR(source.st_mode)));
      ENTOMB_TRY(attach(Step::root, import.mount.get(), import.path.c_str()));
    }
    return success();
  }

 private:
  struct Import {
    Text path;
    Fd mount;
    std::array<char, 64> link{};
  };
  std::array<Import, 40> imports_;
  size_t size_ = 0;
};

Try<> gather(Imports& imports) {
  for (const char* path : system_folders) ENTOMB_TRY(imports.add_link_or_mount(path));
  for (const char* path : devices) ENTOMB_TRY(imports.add_mount(path, MOUNT_ATTR_NOEXEC));
  for (const char* path : shared_data) ENTOMB_TRY(imports.add_mount(path));
  return success();
}

Try<> take_settings(Imports& imports) {
  ENTOMB_LET(const Fd etc, open_file(Step::root, AT_FDCWD, "/etc", O_RDONLY | O_DIRECTORY));
  return for_each_name(Step::root, etc.get(), [&](const char* name) {
    return std::string_view(name).starts_with("java") ? imports.add_mount(Text("/etc/", name).c_str())
                                                      : copy_if_public(etc, name);
  });
}

// Makes the new root the current folder. The host is still in sight by absolute paths.
Try<> begin_root() {
  ENTOMB_TRY(check(Step::root, ::mount(nullptr, "/", nullptr, MS_PRIVATE | MS_REC, nullptr)));
  ENTOMB_TRY(check(Step::root, ::mount("tmpfs", "/dev", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755")));
  ENTOMB_TRY(check(Step::root, ::chdir("/dev")));
  // A job may mount its own /proc only where a whole one is present. This one ends up beneath the job's.
  ENTOMB_TRY(check(Step::root, ::mkdir("proc", 0755)));
  return mount_proc("proc");
}

Try<> make_mount_points(const wire::BuildOrder& order) {
  for (uint32_t i = 0; i < order.mount_count; ++i) {
    const wire::Mount& mount = order.mounts[i];
    if (!mount.in_root) continue;
    const auto made = make_path(Step::mount_target, &order.text[mount.to], mount.folder);
    if (!made) return Failure{Step::mount_target, made.error().error, i};
  }
  return success();
}

Try<Fd> own_namespace() { return open_file(Step::root, AT_FDCWD, "/proc/thread-self/ns/mnt", O_RDONLY); }

}  // namespace

Try<> Roots::remember_host() {
  ENTOMB_LET(host_, own_namespace());
  current_ = host_.get();
  return success();
}

Try<> Roots::enter(const Fd& space) {
  if (current_ != space.get()) ENTOMB_TRY(check(Step::root, ::setns(space.get(), CLONE_NEWNS)));
  current_ = space.get();
  return success();
}

Try<> Roots::visit(const Fd& space) {
  current_ = -1;
  return check(Step::mount_outlived, ::setns(space.get(), CLONE_NEWNS));
}

Try<> Roots::enter_host() { return enter(host_); }

const Roots::Template* Roots::newest_for(const wire::BuildOrder& order) const {
  const Template* newest = nullptr;
  for (const Template& slot : templates_) {
    if (slot.space && slot.key == order.root_key && (newest == nullptr || slot.built_ns > newest->built_ns))
      newest = &slot;
  }
  return newest;
}

bool Roots::has_root(const wire::BuildOrder& order) const {
  const Template* const found = newest_for(order);
  return found != nullptr && now_ns() - found->built_ns < template_lifetime_ns;
}

Try<> Roots::enter_root(const wire::BuildOrder& order) {
  const Template* const found = newest_for(order);
  require(found != nullptr);
  return enter(found->space);
}

Try<> Roots::lead_into_root(const wire::BuildOrder& order) const {
  return check(Step::root, ::setns(newest_for(order)->space.get(), CLONE_NEWNS));
}

Try<> Roots::build_root(const wire::BuildOrder& order) {
  ENTOMB_TRY(check(Step::root, ::setns(host_.get(), CLONE_NEWNS)));
  ENTOMB_TRY(check(Step::user_namespace, ::unshare(CLONE_NEWNS)));
  Imports imports;
  ENTOMB_TRY(gather(imports));
  ENTOMB_TRY(begin_root());
  ENTOMB_TRY(furnish(order));
  ENTOMB_TRY(take_settings(imports));
  // The host stays mounted over the new root, where only a path with ".." reaches it.
  ENTOMB_TRY(check(Step::root, ::syscall(SYS_pivot_root, ".", ".")));
  ENTOMB_TRY(imports.place());
  // This waits until every core has left the kernel, so it comes late; but before any path that a request names.
  ENTOMB_TRY(check(Step::root, ::umount2(".", MNT_DETACH)));
  ENTOMB_TRY(make_mount_points(order));
  ENTOMB_TRY(make_read_only(Step::root, "/"));
  ENTOMB_LET(Fd space, own_namespace());
  current_ = -1;  // The fd that is closed here may be the current one, and its number will be used again.
  *std::ranges::min_element(templates_, {}, &Template::built_ns) = Template{std::move(space), order.root_key, now_ns()};
  return success();
}

}  // namespace entomb::launcher
