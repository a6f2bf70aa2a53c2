#include "cli/tools/version_managers.hpp"

#include <poll.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <csignal>

#include "cli/tools/installation.hpp"
#include "cli/tools/program_search.hpp"
#include "cli/tools/version_files.hpp"
#include "core/base/child.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/request.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

namespace fs = std::filesystem;

constexpr int managers_seconds = 20;

struct VersionManager {
  const char* name;
  const char* root_variable;
  const char* root_in_home;
  Result<Variables> (*versions)();

  [[nodiscard]] fs::path root() const { return users_folder(root_variable, root_in_home); }
};

// Their stand-ins are scripts in ROOT/shims.
constexpr VersionManager managers_with_shims[] = {
    {"pyenv", "PYENV_ROOT", ".pyenv", [] { return versions_from(".python-version", "PYENV_VERSION"); }},
    {"rbenv", "RBENV_ROOT", ".rbenv", [] { return versions_from(".ruby-version", "RBENV_VERSION"); }},
    {"nodenv", "NODENV_ROOT", ".nodenv", [] { return versions_from(".node-version", "NODENV_VERSION"); }},
    {"goenv", "GOENV_ROOT", ".goenv", [] { return versions_from(".go-version", "GOENV_VERSION"); }},
    {"asdf", "ASDF_DATA_DIR", ".asdf", asdf_versions}};
// Its stand-ins are links to itself.
constexpr VersionManager rustup{"rustup", "CARGO_HOME", ".cargo", rustup_versions};

// The folders whose programs may run on the host. The PATH may still list a folder of another project, such as the
// virtualenv that was last activated.
std::vector<std::string> folders_to_run_from(const OwnPlaces& own) {
  std::vector<std::string> folders;
  for (const fs::path& folder : own.search_path()) {
    const fs::path real = real_path(folder);
    if (!work_tree_of(real) && !holds_packages(real)) folders.push_back(folder);
  }
  return folders;
}

// Where the user's own copy of the manager is, in order of preference.
std::vector<fs::path> copies_of(const VersionManager& manager, const Project& project, const OwnPlaces& own) {
  std::vector<fs::path> copies{manager.root() / "bin" / manager.name};
  for (const std::string& folder : folders_to_run_from(own)) copies.push_back(fs::path(folder) / manager.name);
  std::erase_if(copies, [&](const fs::path& copy) {
    return !copy.is_absolute() || !is_program(copy) || project.holds(real_path(copy)) ||
           project.link_on_the_way_to(copy);
  });
  return copies;
}

// The user's variables, with `changes`.
std::vector<std::string> environment_with(const Variables& changes) {
  std::vector<std::string> all;
  for (const auto& [name, value] : changes) all.push_back(formatted("{}={}", name, value));
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!changes.contains(std::string(text.substr(0, text.find('='))))) all.emplace_back(text);
  }
  return all;
}

// What `program which name` prints, if it succeeds. It starts in /, out of the project's reach.
Result<std::string> run_which(const fs::path& program, const std::string& name, const Variables& variables) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) < 0) return os_error("cannot make a pipe");
  const Fd reader(ends[0]);
  const Fd writer(ends[1]);
  std::vector<std::string> environment = environment_with(variables);
  std::vector<char*> pointers(environment.size() + 1);
  std::ranges::transform(environment, pointers.begin(), [](std::string& entry) { return entry.data(); });
  ENTOMB_LET(Child child, Child::start({"/bin/sh", "-c", R"(exec "$1" which "$2" >&3)", "sh", program, name},
                                       pointers.data(), std::array{writer.get()}));
  pollfd ended{.fd = child.pidfd(), .events = POLLIN};
  if (TEMP_FAILURE_RETRY(::poll(&ended, 1, managers_seconds * 1000)) != 1) {
    ::syscall(SYS_pidfd_send_signal, child.pidfd(), SIGKILL, nullptr, 0);
    return make_error(ErrorCode::usage, "{} did not answer in {} seconds", quote(program.native()), managers_seconds)
        .with_fix("give the real program's path");
  }
  std::array<char, PATH_MAX> answer{};
  const ssize_t size = child.wait() == 0 ? ::read(reader.get(), answer.data(), answer.size()) : 0;
  return std::string(answer.data(), static_cast<size_t>(std::max<ssize_t>(size, 0)));
}

Result<std::optional<fs::path>> ask(const VersionManager& manager, const fs::path& copy, const std::string& name,
                                    const OwnPlaces& own) {
  ENTOMB_LET(Variables variables, manager.versions());
  std::vector<std::string> folders = folders_to_run_from(own);
  folders.emplace_back(default_search_path);
  variables["PATH"] = join(folders, ":");
  // rustup would download a toolchain that it lacks. Before 1.28.1 it has no switch for that, so it gets no server.
  variables["RUSTUP_AUTO_INSTALL"] = "0";
  variables["RUSTUP_DIST_SERVER"] = "file:///dev/null";
  ENTOMB_LET(const std::string answer, run_which(copy, name, variables));
  if (const fs::path path = trim(answer); path.is_absolute() && is_program(path)) return std::optional(path);
  return make_error(ErrorCode::usage, "{} has no such program for this folder", quote(copy.native()))
      .with_fix("choose a version with it, or give the real program's path");
}

}  // namespace

std::vector<fs::path> folders_of_versions() {
  const fs::path data = users_folder("XDG_DATA_HOME", ".local/share");
  std::vector<fs::path> folders{
      users_folder("RUSTUP_HOME", ".rustup") / "toolchains", users_folder("ASDF_DATA_DIR", ".asdf") / "installs",
      users_folder("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"), data / "uv/python", data / "mise/installs"};
  for (const VersionManager& manager : managers_with_shims) folders.push_back(manager.root() / "versions");
  return folders;
}

Result<std::optional<fs::path>> program_behind(const fs::path& program, const Project& project, const OwnPlaces& own) {
  const fs::path place = real_place(program);
  const fs::path folder = place.parent_path();
  const std::string name = place.filename();
  std::error_code error;
  if (name != rustup.name && fs::equivalent(place, folder / rustup.name, error)) {
    for (const fs::path& copy : copies_of(rustup, project, own)) {
      if (fs::equivalent(copy, place, error)) return ask(rustup, copy, name, own);
    }
  }
  if (folder.filename() != "shims" || project.holds(folder)) return std::nullopt;
  for (const VersionManager& manager : managers_with_shims) {
    if (manager.root().empty() || real_path(manager.root() / "shims") != folder) continue;
    if (const auto copies = copies_of(manager, project, own); !copies.empty())
      return ask(manager, copies[0], name, own);
  }
  if (!own.holds(place)) return std::nullopt;
  return make_error(ErrorCode::usage, "{} is a shim of a version manager that Entomb cannot ask", quote(place.native()))
      .with_fix("give the real program's path, which the manager's `which` command prints");
}

}  // namespace entomb::cli
