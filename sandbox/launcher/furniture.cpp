#include "sandbox/launcher/furniture.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "core/base/accounts.hpp"
#include "sandbox/init/mounts.hpp"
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
constexpr std::pair<const char*, std::string_view> files[] = {
    {"etc/passwd", made_up_passwd},
    {"etc/group", made_up_groups},
    {"etc/host.conf", "multi on\n"},
    {"etc/machine-id", "656e746f6d6240008000000000000000\n"},
    {"etc/gitconfig", "[user]\n\tname = job\n\temail = job@entomb.invalid\n[http]\n\tsslCAInfo = /etc/entomb/ca.pem\n"},
    // Debian's start script fails if it finds no file here. The host's own files can hold keys and proxy passwords.
    {"etc/chromium.d/README", ""}};

// What ps and its like read of a process.
constexpr std::pair<const char*, const char*> files_of_init[] = {
    {"cmdline", "entomb-init"},
    {"comm", "entomb-init\n"},
    {"stat",
     "1 (entomb-init) S 0 0 0 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 17 0 0 0 0 0 0 0 0 0 0 0 "
     "0 "
     "0 0\n"},
    {"statm", "0 0 0 0 0 0 0\n"},
    {"status",
     "Name:\tentomb-init\nState:\tS (sleeping)\nTgid:\t1\nPid:\t1\nPPid:\t0\nTracerPid:\t0\n"
     "Uid:\t1000\t1000\t1000\t1000\nGid:\t1000\t1000\t1000\t1000\nThreads:\t1\n"
     "voluntary_ctxt_switches:\t0\nnonvoluntary_ctxt_switches:\t0\n"}};
// Programs read these of process 1 to learn about the system.
constexpr const char* shared_with_init[] = {"cgroup", "mounts", "mountinfo"};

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

Try<> make_files_for_names(const wire::BuildOrder& order) {
  const char* const name = order.hostname != 0 ? &order.text[order.hostname] : "entomb";
  const wire::Ipv4 own = order.member != 0 ? order.own_address() : wire::address_of_hostname;
  const Text line(own[0], ".", own[1], ".", own[2], ".", own[3], " ", name);
  ENTOMB_TRY(
      make_file("etc/hosts", Text("127.0.0.1 localhost\n", line.view(), "\n::1 localhost ip6-localhost\n").view()));
  ENTOMB_TRY(make_file("etc/hostname", Text(name, "\n").view()));
  if (order.intercepted) ENTOMB_TRY(make_file("etc/resolv.conf", wire::resolver_settings));
  // With `explain` and no network, init answers DNS queries, to learn which names were wanted.
  const Text sources("passwd: files\ngroup: files\nhosts: files",
                     order.intercepted || order.explained ? " dns\n" : "\n");
  return make_file("etc/nsswitch.conf", sources.view());
}

Try<> make_stand_in_for_init() {
  const char* const folder = init_stand_in + 1;
  ENTOMB_TRY(check(Step::root, ::mkdir(folder, 0555)));
  for (const auto& [name, text] : files_of_init) ENTOMB_TRY(make_file(Text(folder, "/", name).c_str(), text));
  for (const char* name : shared_with_init)
    ENTOMB_TRY(check(Step::root, ::symlink(Text("../self/", name).c_str(), Text(folder, "/", name).c_str())));
  return success();
}

}  // namespace

Try<> furnish(const wire::BuildOrder& order) {
  for (const char* path : empty_folders) ENTOMB_TRY(check(Step::root, ::mkdir(path, 0755)));
  for (const auto& [path, target] : links) {
    if (!is_mount_point(order, path)) ENTOMB_TRY(check(Step::root, ::symlink(target, path)));
  }
  for (const auto& [path, text] : files) ENTOMB_TRY(make_file(path, text));
  ENTOMB_TRY(check(Step::root, ::mknod("etc/shadow", S_IFREG, 0)));  // Empty, and closed as it is on a host.
  ENTOMB_TRY(make_files_for_names(order));
  ENTOMB_TRY(make_places_for_cgroups());
  return make_stand_in_for_init();
}

}  // namespace entomb::launcher
