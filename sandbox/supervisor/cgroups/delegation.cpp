#include "sandbox/supervisor/cgroups/delegation.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <thread>

#include "core/base/child.hpp"
#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/supervisor/probes/surroundings.hpp"

namespace entomb {
namespace {

constexpr std::string_view leaf_name = "/entomb.supervisor";

Result<std::vector<std::string>> read_list(const std::string& path, char separator) {
  ENTOMB_LET(const std::string text, read_file(path));
  return split(trim(text), separator);
}

bool path_exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

// access() says so only to a user who could otherwise write there.
bool is_read_only(const std::string& path) {
  struct statvfs mount{};
  return ::statvfs(path.c_str(), &mount) == 0 && (mount.f_flag & ST_RDONLY) != 0;
}

bool has_systemd() { return path_exists("/run/systemd/system"); }

// systemd stops a unit when the OOM killer takes any process in it, unless the unit is delegated. It marks such a
// unit's group with an attribute. Before systemd 251 only root can read that, but the group is then its user's.
bool belongs_to_systemd(const std::string& group) {
  if (!has_systemd() || !(group.ends_with(".service") || group.ends_with(".scope"))) return false;
  for (const char* name : {"user.delegate", "trusted.delegate"}) {
    if (char value = 0; ::getxattr(group.c_str(), name, &value, 1) == 1 && value == '1') return false;
  }
  struct stat own{};
  struct stat above{};
  return ::stat(group.c_str(), &own) < 0 || ::stat((group + "/..").c_str(), &above) < 0 || own.st_uid == above.st_uid;
}

// Asks systemd to move this process into a new, delegated scope. The move follows the reply.
Result<> request_scope(const std::string& unit) {
  const std::vector<std::string> argv =
      split(formatted("busctl {} --timeout=10 call org.freedesktop.systemd1 /org/freedesktop/systemd1 "
                      "org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) {} fail 4 PIDs au 1 {} "
                      "Delegate b true CollectMode s inactive-or-failed Description s Entomb 0",
                      ::geteuid() == 0 ? "--system" : "--user", unit, ::getpid()),
            ' ');
  // Not from the PATH, which may begin with a project's virtualenv.
  ENTOMB_LET(Child busctl, Child::start(argv, environ, {}, "/usr/bin/busctl"));
  if (busctl.wait() == 0) return success();
  return make_error(ErrorCode::system, "busctl could not get one from systemd");
}

// For a command that the user is to paste. Unlike quote(), it is never shortened.
std::string single_quoted(std::string_view text) {
  std::string word = "'";
  for (const char character : text) word += character == '\'' ? R"('\'')" : std::string(1, character);
  return word + "'";
}

std::string how_to_get_a_scope() {
  if (::geteuid() == 0) return "install and start dbus, or start Entomb as a service with Delegate=yes";
  return formatted(
      "install dbus-user-session and log in again. Without a login, as root: loginctl enable-linger {0}, and then set "
      "XDG_RUNTIME_DIR=/run/user/{0}. In a service, set Delegate=yes",
      ::geteuid());
}

// A shell command, for use in a group's folder. A process that has ended meanwhile is no failure.
std::string move_all_into(std::string_view leaf) {
  return formatted("mkdir -p {0} && for p in $(cat cgroup.procs); do echo $p >{0}/cgroup.procs || true; done", leaf);
}

// Entomb takes the group above a leaf of this name, whoever made it.
std::string how_to_empty(const std::string& folder) {
  return formatted("start Entomb alone in it, or move the others aside: (cd {} && {})", single_quoted(folder),
                   move_all_into(leaf_name.substr(1)));
}

}  // namespace

std::string how_to_get_a_group(const std::string& own_group, bool v2) {
  if (is_read_only(own_group)) {
    return formatted(
        "mount the cgroups writable. {}Docker: --security-opt writable-cgroups=true. In a systemd unit, remove "
        "ProtectControlGroups=",
        v2 ? "Kubernetes: a RuntimeClass whose containerd handler has cgroup_writable = true. " : "");
  }
  const std::string first = v2 && surroundings::in_container()
                                ? "have the runtime give the container's cgroup to its user, as runc does with the "
                                  "systemd cgroup driver. Or "
                                : "";
  // Entomb is a container's first process, or was started from outside the container.
  if (::getppid() == 0) return first + "start Entomb from a shell, and ask again how to give that shell a group";
  // On v2 a group hands its controllers down only once it holds no process, such as a container's PID 1. The root of
  // the whole hierarchy, which has no type, is exempt.
  std::string hand_down;
  if (v2 && path_exists(own_group + "/cgroup.type")) hand_down += " && " + move_all_into("init");
  // Only --cpus needs the last, which the group may lack.
  if (v2) hand_down += " && echo +memory +pids >cgroup.subtree_control && (echo +cpu >cgroup.subtree_control || true)";
  const std::string group = "entomb" + (v2 ? std::string(leaf_name) : "");
  return first +
         formatted(
             "move process {3}, which started Entomb, to a group of your own, as root: (cd {0} && mkdir -p {1} && "
             "chown -R {2} entomb && echo {3} >{1}/cgroup.procs{4})",
             single_quoted(own_group), group, ::geteuid(), ::getppid(), hand_down);
}

Result<std::unique_ptr<Delegation>> Delegation::obtain(const CgroupTables& tables) {
  if (const char* named = ::secure_getenv("ENTOMB_CGROUP"); named != nullptr && *named != '\0') {
    auto taken = take(named);
    if (!taken) return taken.error().with_fix("unset ENTOMB_CGROUP, or name a delegated cgroup that holds no process");
    return taken;
  }
  auto own = tables.own_group("");
  if (!own)
    return make_error(ErrorCode::system, "no cgroup file system is mounted")
        .with_fix("as root: mount -t cgroup2 none /sys/fs/cgroup");
  // Another supervisor in this process, or in its parent, has already stepped aside.
  if (own->ends_with(leaf_name)) own->resize(own->size() - leaf_name.size());
  auto taken = belongs_to_systemd(*own)
                   ? make_error(ErrorCode::system, "systemd has not delegated the cgroup {}", quote(*own))
                   : take(*own);
  if (taken) return taken;
  const Error& error = taken.error();
  if (is_read_only(*own) || !has_systemd()) {
    return error.with_fix(error.is(ErrorCode::populated) ? how_to_empty(*own) : how_to_get_a_group(*own, true));
  }
  auto scope = take_new_scope(tables);
  if (scope) return scope;
  return make_error(ErrorCode::system, "{}, and as for a new scope, {}", error.message, scope.error().message)
      .with_fix(how_to_get_a_scope());
}

Result<std::unique_ptr<Delegation>> Delegation::take(const std::string& folder) {
  auto delegation = std::make_unique<Delegation>(folder);
  ENTOMB_LET(delegation->controllers_, read_list(folder + "/cgroup.controllers", ' '));
  std::erase_if(delegation->controllers_,
                [](const std::string& name) { return name != "memory" && name != "pids" && name != "cpu"; });
  if (const int error = ::access(folder.c_str(), W_OK) < 0 ? errno : 0) {
    return os_error("cannot write to the cgroup " + quote(folder), is_read_only(folder) ? EROFS : error);
  }
  // The root of the whole hierarchy, which has no type, may hold processes.
  if (path_exists(folder + "/cgroup.type")) ENTOMB_TRY(delegation->step_aside());
  ENTOMB_TRY(delegation->enable_in(folder));
  return delegation;
}

Result<std::unique_ptr<Delegation>> Delegation::take_new_scope(CgroupTables tables) {
  const std::string unit = "entomb-" + random_hex(6) + ".scope";
  ENTOMB_TRY(request_scope(unit));
  for (int tries = 0; tries < 5000; ++tries) {
    ENTOMB_LET(tables.membership, read_file("/proc/self/cgroup"));
    if (const auto own = tables.own_group(""); own && own->ends_with(unit)) {
      ENTOMB_LET(auto delegation, take(*own));
      delegation->step_back_ = false;  // systemd removes the scope.
      return delegation;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return make_error(ErrorCode::system, "systemd did not move Entomb into it");
}

Result<> Delegation::step_aside() {
  ENTOMB_LET(const auto members, read_list(folder_ + "/cgroup.procs", '\n'));
  if (members.empty()) return success();
  if (members != std::vector{std::to_string(::getpid())}) {
    return make_error(ErrorCode::populated, "the cgroup {} holds other processes", quote(folder_));
  }
  const std::string leaf = folder_ + std::string(leaf_name);
  if (::mkdir(leaf.c_str(), 0755) < 0 && errno != EEXIST) return os_error("cannot make " + quote(leaf));
  step_back_ = true;
  return write_file(leaf + "/cgroup.procs", "0");
}

Delegation::~Delegation() {
  if (!step_back_) return;
  // While another supervisor still uses the controllers, the kernel refuses the first step.
  if (write_file(folder_ + "/cgroup.subtree_control", "-" + join(controllers_, " -")) || controllers_.empty()) {
    if (write_file(folder_ + "/cgroup.procs", "0")) ::rmdir((folder_ + std::string(leaf_name)).c_str());
  }
}

bool Delegation::has(std::string_view controller) const {
  return std::find(controllers_.begin(), controllers_.end(), controller) != controllers_.end();
}

Result<> Delegation::enable_in(const std::string& group) const {
  if (controllers_.empty()) return success();
  return write_file(group + "/cgroup.subtree_control", "+" + join(controllers_, " +"));
}

}  // namespace entomb
