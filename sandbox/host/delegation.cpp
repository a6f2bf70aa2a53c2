#include "sandbox/host/delegation.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/host/child.hpp"

namespace entomb {
namespace {

constexpr std::string_view leaf_name = "/entomb.supervisor";

Result<std::vector<std::string>> read_list(const std::string& path, char separator) {
  ENTOMB_LET(const std::string text, read_file(path));
  return split(trim(text), separator);
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

// Asks systemd to move this process into a new, delegated scope. The move follows the reply.
Result<> request_scope(const std::string& unit) {
  const std::vector<std::string> argv =
      split(formatted("busctl {} --timeout=10 call org.freedesktop.systemd1 /org/freedesktop/systemd1 "
                      "org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) {} fail 4 PIDs au 1 {} "
                      "Delegate b true CollectMode s inactive-or-failed Description s Entomb 0",
                      ::geteuid() == 0 ? "--system" : "--user", unit, ::getpid()),
            ' ');
  ENTOMB_LET(Child busctl, Child::start(argv, environ, {}));
  if (busctl.wait() == 0) return success();
  return Error{"system", "busctl could not get one from systemd"};
}

}  // namespace

Result<std::unique_ptr<Delegation>> Delegation::obtain(const CgroupTables& tables) {
  if (const char* named = ::secure_getenv("ENTOMB_CGROUP")) return take(named);
  auto own = tables.own_group("");
  if (!own) return Error{"system", "no cgroup file system is mounted"};
  // Another supervisor in this process, or in its parent, has already stepped aside.
  if (own->ends_with(leaf_name)) own->resize(own->size() - leaf_name.size());
  auto taken = take(*own);
  if (taken || !exists("/run/systemd/system")) return taken;
  auto scope = take_new_scope(tables);
  if (!scope) scope.error().message = taken.error().message + "; as for a new scope, " + scope.error().message;
  return scope;
}

Result<std::unique_ptr<Delegation>> Delegation::take(const std::string& folder) {
  auto delegation = std::make_unique<Delegation>(folder);
  ENTOMB_LET(delegation->controllers_, read_list(folder + "/cgroup.controllers", ' '));
  std::erase_if(delegation->controllers_,
                [](const std::string& name) { return name != "memory" && name != "pids" && name != "cpu"; });
  if (::access(folder.c_str(), W_OK) < 0) return os_error("cannot write to the cgroup " + quote(folder));
  // The root of the whole hierarchy, which has no type, may hold processes.
  if (exists(folder + "/cgroup.type")) ENTOMB_TRY(delegation->step_aside());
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
  return Error{"system", "systemd did not move Entomb into it"};
}

Result<> Delegation::step_aside() {
  ENTOMB_LET(const auto members, read_list(folder_ + "/cgroup.procs", '\n'));
  if (members.empty()) return success();
  if (members != std::vector{std::to_string(::getpid())}) {
    return make_error("system", "the cgroup {} holds other processes", quote(folder_));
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
