#include "tests/support/test_cgroup.hpp"

#include <filesystem>
#include <fstream>
#include <set>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "sandbox/supervisor/cgroups/cgroup_location.hpp"
#include "tests/support/process.hpp"

namespace entomb::test {
namespace {

namespace fs = std::filesystem;

// Where a supervisor on v2 steps aside to. tests/delegated.sh puts the tests themselves in such a leaf.
constexpr std::string_view leaf = "/entomb.supervisor";

bool put(const std::string& path, std::string_view text) { return !!(std::ofstream(path) << text << std::flush); }

// Deepest first. Groups can vanish meanwhile.
void add_groups(const std::string& folder, std::vector<std::string>& groups) {
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator(); at.increment(error)) {
    if (std::error_code gone; at->is_directory(gone)) add_groups(at->path(), groups);
  }
  groups.push_back(folder);
}

std::vector<std::string> groups_in(const std::vector<std::string>& folders) {
  std::vector<std::string> groups;
  for (const std::string& folder : folders) add_groups(folder, groups);
  return groups;
}

}  // namespace

TestCgroup::TestCgroup(uid_t owner) {
  const CgroupTables tables{read_file("/proc/self/cgroup").value(), read_file("/proc/self/mountinfo").value()};
  std::set<std::string> parents;
  for (const std::string& controller : tables.uses_v1() ? Words{"memory", "pids", "cpuacct", "cpu"} : Words{""}) {
    std::string own = tables.own_group(controller).value_or("");
    if (own.ends_with(leaf)) own.resize(own.size() - leaf.size());
    parents.insert(own);
  }
  const std::string name = "/entomb.test." + random_hex(6);
  for (const std::string& parent : parents) {
    const std::string& folder = folders_.emplace_back(parent + name);
    fs::create_directory(folder);
    for (const char* file : {"", "/cgroup.procs", "/cgroup.subtree_control", "/tasks"}) {
      require(::chown((folder + file).c_str(), owner, owner) == 0 || errno == ENOENT, "the tests need root");
    }
  }
  limit_memory("6G");
  limit_pids("8000");
}

void TestCgroup::set(const std::string& file, const std::string& value) const {
  for (const std::string& folder : folders_) {
    if (fs::exists(folder + file)) require(put(folder + file, value), "cannot fence the test in");
  }
}

void TestCgroup::limit_memory(const std::string& size) const {
  set("/memory.limit_in_bytes", size);
  set("/memory.max", size);
}

void TestCgroup::limit_pids(const std::string& count) const { set("/pids.max", count); }

TestCgroup::~TestCgroup() {
  eventually([this] {
    for (const std::string& group : groups_in(folders_)) ::rmdir(group.c_str());
    return std::none_of(folders_.begin(), folders_.end(), [](const std::string& folder) { return fs::exists(folder); });
  });
}

void TestCgroup::join() const {
  for (const std::string& folder : folders_) {
    const bool joined = fs::exists(folder + "/tasks") ? put(folder + "/tasks", "0")
                                                      : put(folder + "/cgroup.procs", "0") ||
                                                            put(folder + std::string(leaf) + "/cgroup.procs", "0");
    require(joined, "cannot join the test's cgroup");
  }
}

std::vector<std::pair<pid_t, std::string>> TestCgroup::processes() const {
  std::vector<std::pair<pid_t, std::string>> found;
  for (const std::string& group : groups_in({folders_.front()})) {
    std::ifstream members(group + "/cgroup.procs");
    for (pid_t pid = 0; members >> pid;) {
      std::ifstream comm("/proc/" + std::to_string(pid) + "/comm");
      if (std::string name; std::getline(comm, name)) found.emplace_back(pid, name);
    }
  }
  return found;
}

std::vector<pid_t> TestCgroup::named(std::string_view name) const {
  std::vector<pid_t> pids;
  for (const auto& process : processes()) {
    if (process.second == name) pids.push_back(process.first);
  }
  return pids;
}

std::vector<std::string> TestCgroup::job_groups() const {
  auto groups = groups_in(folders_);
  std::erase_if(groups, [](const std::string& group) { return group.find("entomb.jobs.") == std::string::npos; });
  return groups;
}

}  // namespace entomb::test
