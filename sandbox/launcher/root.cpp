#include "sandbox/launcher/root.hpp"

#include <dirent.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>

#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

// A template pins the files it was built from, such as ld.so.cache, which the host replaces on upgrades.
constexpr int64_t template_lifetime_ns = 10'000'000'000;

// Links into /usr on most hosts; folders on the rest.
constexpr const char* system_folders[] = {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};

// Public data that programs in /usr need. With them comes /etc/java*, where the JDK keeps part of itself.
constexpr const char* shared_configuration[] = {
    "/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/os-release",      "/etc/protocols",
    "/etc/services",     "/etc/fonts",       "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/crypto-policies"};

constexpr const char* devices[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"};

constexpr const char* empty_folders[] = {"/etc", "/dev",  "/dev/pts",  "/dev/shm",  "/tmp",
                                         "/var", "/home", "/home/job", "/workspace"};

constexpr std::pair<const char*, const char*> links[] = {{"/dev/fd", "/proc/self/fd"},
                                                         {"/dev/stdin", "/proc/self/fd/0"},
                                                         {"/dev/stdout", "/proc/self/fd/1"},
                                                         {"/dev/stderr", "/proc/self/fd/2"},
                                                         {"/dev/ptmx", "pts/ptmx"},
                                                         {"/etc/mtab", "/proc/self/mounts"},
                                                         {"/var/tmp", "/tmp"}};

constexpr std::pair<const char*, const char*> files[] = {
    {"/etc/passwd", "job:x:1000:1000::/home/job:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n"},
    {"/etc/group", "job:x:1000:\nnogroup:x:65534:\n"},
    {"/etc/hosts", "127.0.0.1 localhost\n127.0.1.1 entomb\n::1 localhost ip6-localhost\n"},
    {"/etc/gitconfig",
     "[user]\n\tname = job\n\temail = job@entomb.invalid\n[http]\n\tsslCAInfo = /etc/entomb/ca.pem\n"},
    {"/etc/hostname", "entomb\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"}};

// What the root takes from the host: gathered while the host is in sight, and placed once it no longer is.
class Imports {
 public:
  // A path that the host lacks is left out.
  Try<> add_tree(const char* path, uint64_t attributes = MOUNT_ATTR_NODEV) {
    if (size_ == imports_.size()) return Failure{Step::root, E2BIG};
    auto tree = copy_tree(Step::root, path, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | attributes);
    if (!tree && tree.error().error == ENOENT) return success();
    ENTOMB_LET(imports_[size_].tree, std::move(tree));
    imports_[size_++].path = Text(path);
    return success();
  }

  Try<> add_link_or_tree(const char* path) {
    Import& import = imports_[size_];
    if (::readlink(path, import.link.data(), import.link.size() - 1) < 0) {
      return errno == EINVAL || errno == ENOENT ? add_tree(path) : Failure{Step::root, errno};
    }
    import.path = Text(path);
    ++size_;
    return success();
  }

  Try<> place() {
    for (const Import& import : std::span(imports_).first(size_)) {
      if (!import.tree) {
        ENTOMB_TRY(check(Step::root, ::symlink(import.link.data(), import.path.c_str())));
        continue;
      }
      struct stat source{};
      ENTOMB_TRY(check(Step::root, ::fstat(import.tree.get(), &source)));
      ENTOMB_TRY(make_path(Step::root, import.path.c_str(), S_ISDIR(source.st_mode)));
      ENTOMB_TRY(attach(Step::root, import.tree.get(), import.path.c_str()));
    }
    return success();
  }

 private:
  struct Import {
    Text path;
    Fd tree;
    std::array<char, 64> link{};
  };
  std::array<Import, 40> imports_;
  size_t size_ = 0;
};

Try<> gather_java(Imports& imports) {
  ENTOMB_LET(const Fd etc, open_file(Step::root, AT_FDCWD, "/etc", O_RDONLY | O_DIRECTORY));
  alignas(dirent) std::array<char, 4096> entries;
  while (const ssize_t size = ::syscall(SYS_getdents64, etc.get(), entries.data(), entries.size())) {
    ENTOMB_TRY(check(Step::root, size));
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent*>(entries.data() + at);
      const char* const name = entry->d_name;
      if (std::string_view(name).starts_with("java")) ENTOMB_TRY(imports.add_tree(Text("/etc/", name).c_str()));
      at += entry->d_reclen;
    }
  }
  return success();
}

Try<> gather(Imports& imports) {
  for (const char* path : system_folders) ENTOMB_TRY(imports.add_link_or_tree(path));
  for (const char* path : devices) ENTOMB_TRY(imports.add_tree(path, MOUNT_ATTR_NOEXEC));
  for (const char* path : shared_configuration) ENTOMB_TRY(imports.add_tree(path));
  return gather_java(imports);
}

// The host stays mounted over the new root, where only a path with ".." reaches it.
Try<> pivot() {
  ENTOMB_TRY(check(Step::root, ::mount(nullptr, "/", nullptr, MS_PRIVATE | MS_REC, nullptr)));
  ENTOMB_TRY(check(Step::root, ::mount("tmpfs", "/dev", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755")));
  ENTOMB_TRY(check(Step::root, ::chdir("/dev")));
  // A job may mount its own /proc only where a whole one is present. This one ends up beneath the job's.
  ENTOMB_TRY(check(Step::root, ::mkdir("proc", 0755)));
  ENTOMB_TRY(mount_proc("proc"));
  return check(Step::root, ::syscall(SYS_pivot_root, ".", "."));
}

Try<> furnish() {
  for (const char* path : empty_folders) ENTOMB_TRY(check(Step::root, ::mkdir(path, 0755)));
  for (const auto& [path, target] : links) ENTOMB_TRY(check(Step::root, ::symlink(target, path)));
  for (const auto& [path, text] : files) {
    ENTOMB_LET(const Fd file, open_file(Step::root, AT_FDCWD, path, O_WRONLY | O_CREAT));
    ENTOMB_TRY(write_text(Step::root, file.get(), text));
  }
  return success();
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

Try<Fd> own_namespace() { return open_file(Step::root, AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY); }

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

Try<bool> Roots::enter_root(const wire::BuildOrder& order) {
  const int64_t now = now_ns();
  const auto* const found = std::find_if(templates_.begin(), templates_.end(), [&](const Template& slot) {
    return slot.space && slot.key == order.root_key && now - slot.built_ns < template_lifetime_ns;
  });
  ENTOMB_TRY(enter(found != templates_.end() ? found->space : host_));
  return found != templates_.end();
}

Try<> Roots::build_root(const wire::BuildOrder& order) {
  ENTOMB_TRY(check(Step::user_namespace, ::unshare(CLONE_NEWNS)));
  current_ = -1;
  Imports imports;
  ENTOMB_TRY(gather(imports));
  ENTOMB_TRY(pivot());
  ENTOMB_TRY(furnish());
  ENTOMB_TRY(imports.place());
  // This waits until every core has left the kernel, so it comes late; but before any path that a request names.
  ENTOMB_TRY(check(Step::root, ::umount2(".", MNT_DETACH)));
  ENTOMB_TRY(make_mount_points(order));
  mount_attr read_only{.attr_set = MOUNT_ATTR_RDONLY};
  ENTOMB_TRY(check(Step::root, ::syscall(SYS_mount_setattr, AT_FDCWD, "/", 0, &read_only, sizeof read_only)));
  ENTOMB_LET(Fd space, own_namespace());
  current_ = space.get();
  *std::ranges::min_element(templates_, {}, &Template::built_ns) = Template{std::move(space), order.root_key, now_ns()};
  return success();
}

}  // namespace entomb::launcher
