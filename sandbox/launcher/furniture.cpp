#include "sandbox/launcher/furniture.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "sandbox/system/cgroup_view.hpp"

namespace entomb::launcher {
namespace {

constexpr const char* empty_folders[] = {"dev",           "dev/pts",   "dev/shm",  "etc",       "etc/chromium.d",
                                         "home",          "home/job",  "media",    "mnt",       "opt",
                                         "root",          "run",       "srv",      "sys",       "sys/fs",
                                         "sys/fs/cgroup", "tmp",       "var",      "var/cache", "var/lib",
                                         "var/log",       "var/spool", "workspace"};
constexpr std::pair<const char*, const char*> links[] = {{"dev/fd", "/proc/self/fd"},
                                                         {"dev/stdin", "/proc/self/fd/0"},
                                                         {"dev/stdout", "/proc/self/fd/1"},
                                                         {"dev/stderr", "/proc/self/fd/2"},
                                                         {"dev/ptmx", "pts/ptmx"},
                                                         {"etc/mtab", "/proc/self/mounts"},
                                                         {"run/lock", "/tmp"},
                                                         {"run/shm", "/dev/shm"},
                                                         {"var/lock", "/run/lock"},
                                                         {"var/run", "/run"},
                                                         {"var/tmp", "/tmp"}};
constexpr std::pair<const char*, const char*> files[] = {
    {"etc/passwd",
     "root:x:0:0:root:/root:/bin/sh\n"
     "daemon:x:1:1:daemon:/usr/sbin:/usr/sbin/nologin\n"
     "bin:x:2:2:bin:/bin:/usr/sbin/nologin\n"
     "job:x:1000:1000::/home/job:/bin/sh\n"
     "nobody:x:65534:65534::/nonexistent:/bin/false\n"},
    {"etc/group",
     "root:x:0:\ndaemon:x:1:\nbin:x:2:\nsys:x:3:\nadm:x:4:\ntty:x:5:\nusers:x:100:\njob:x:1000:\nnogroup:x:65534:\n"},
    {"etc/hosts", "127.0.0.1 localhost\n127.0.1.1 entomb\n::1 localhost ip6-localhost\n"},
    {"etc/host.conf", "multi on\n"},
    {"etc/hostname", "entomb\n"},
    {"etc/machine-id", "656e746f6d6240008000000000000000\n"},
    {"etc/gitconfig", "[user]\n\tname = job\n\temail = job@entomb.invalid\n[http]\n\tsslCAInfo = /etc/entomb/ca.pem\n"},
    // Debian's start script fails if it finds no file here. The host's own files can hold keys and proxy passwords.
    {"etc/chromium.d/README", ""}};

// A mount at a link's name takes its place, and leaves what the link leads to alone.
bool is_mount_point(const wire::BuildOrder& order, std::string_view path) {
  return std::ranges::any_of(std::span(order.mounts).first(order.mount_count), [&](const wire::Mount& mount) {
    return mount.in_root && &order.text[mount.to + 1] == path;
  });
}

Try<> make_file(const char* path, std::string_view text) {
  ENTOMB_LET(const Fd file, open_file(Step::root, AT_FDCWD, path, O_WRONLY | O_CREAT));
  return write_text(Step::root, file.get(), text);
}

}  // namespace

Try<> furnish(const wire::BuildOrder& order) {
  for (const char* path : empty_folders) ENTOMB_TRY(check(Step::root, ::mkdir(path, 0755)));
  for (const auto& [path, target] : links) {
    if (!is_mount_point(order, path)) ENTOMB_TRY(check(Step::root, ::symlink(target, path)));
  }
  for (const auto& [path, text] : files) ENTOMB_TRY(make_file(path, text));
  ENTOMB_TRY(check(Step::root, ::mknod("etc/shadow", S_IFREG, 0)));  // Empty, and closed as it is on a host.
  // With `explain`, init answers DNS queries, to learn which names were wanted.
  const Text sources("passwd: files\ngroup: files\nhosts: files", order.explained ? " dns\n" : "\n");
  ENTOMB_TRY(make_file("etc/nsswitch.conf", sources.view()));
  return make_places_for_cgroups();
}

}  // namespace entomb::launcher
