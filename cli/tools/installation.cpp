#include "cli/tools/installation.hpp"

#include <algorithm>

#include "cli/tools/credentials.hpp"
#include "core/base/files.hpp"

namespace entomb::cli {
namespace {

namespace fs = std::filesystem;

// These are not mounted at all, since a program such as Maven would stumble over an empty one.
// conda records the URL of each package, tokens included. Its other environments have credentials of their own.
constexpr std::string_view private_parts[] = {"pip.conf",
                                              "npm/npmrc",
                                              "npmrc",
                                              "etc/npmrc",
                                              "lib/node_modules/npm/npmrc",
                                              "condarc",
                                              "condarc.d",
                                              "conda-meta",
                                              "pkgs",
                                              "envs",
                                              "etc/conda",
                                              "credentials",
                                              "credentials.toml",
                                              "auth.json",
                                              "netrc",
                                              "conf/settings.xml",
                                              "conf/settings-security.xml",
                                              "gradle.properties",
                                              "init.d",
                                              "conf/management/jmxremote.password"};

// Of a virtualenv, conda, Node.js, Rust, Go, JDK 8, Maven and Ruby.
constexpr const char* signs_of_installation[] = {"pyvenv.cfg", "conda-meta",    "lib/node_modules", "lib/rustlib",
                                                 "pkg/tool",   "lib/tools.jar", "bin/m2.conf",      "lib/ruby"};
// What any other has, and a mere folder of programs does not.
constexpr const char* weak_signs_of_installation[] = {"lib", "lib64", "libexec", "share", "sdk"};

constexpr std::string_view usual_top_names[] = {
    "bin",   "sbin", "condabin", "lib",     "lib32",  "lib64",      "libexec",        "include",
    "share", "etc",  "ssl",      "conf",    "boot",   "jre",        "release",        "jmods",
    "pkg",   "src",  "api",      "VERSION", "go.env", "pyvenv.cfg", "compiler_compat"};

bool has_any_of(const fs::path& folder, std::span<const char* const> names) {
  std::error_code error;
  return std::ranges::any_of(names, [&](const char* name) { return fs::exists(folder / name, error); });
}

bool has_python_library(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder / "lib", error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (std::error_code missing; fs::exists(entry->path() / "os.py", missing)) return true;
  }
  return false;
}

// Another user's home is known by its place, and by what logins leave in it.
bool may_be_mounted(const fs::path& folder, const Project& project) {
  const bool is_home = folder == "/root" || folder.parent_path() == "/home" ||
                       has_any_of(folder, std::array{".ssh", ".bashrc", ".profile"});
  const bool is_project = project.has_top_within(folder) || has_any_of(folder, std::array{".git"});
  return !is_home && !is_project && !is_common_ground(folder) && folder.filename() != ".local";
}

class PartFinder {
 public:
  PartFinder(fs::path top, bool is_in_project) : top_(std::move(top)), is_in_project_(is_in_project) {}

  // A folder with nothing private in it is taken whole. Otherwise its entries are taken one by one.
  void add_entries(const fs::path& relative, PublicParts& found) const {
    std::error_code error;
    for (fs::directory_iterator entry(top_ / relative, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
      const fs::path name = relative / entry->path().filename();
      // A link that is mounted by itself shows what it leads to, so that is what counts. Outside, it begins with "..".
      const fs::path from = real_path(entry->path());
      const fs::path real = from.lexically_relative(top_);
      std::error_code broken;
      const bool is_plain = entry->is_regular_file(broken) || entry->is_directory(broken);
      if (is_private(name)) {
        found.left_out.push_back(name);
      } else if (is_plain && !is_private(real) && !holds_private_part(real) && !holds_private_part(name)) {
        found.parts.push_back({from, name});
      } else if (real == name && is_plain) {
        add_entries(name, found);
      }
    }
  }

 private:
  [[nodiscard]] bool is_private(const fs::path& relative) const {
    const std::string first = relative.empty() ? "" : *relative.begin();
    // The last is where conda's compilers have their headers.
    const bool is_usual = std::ranges::count(usual_top_names, first) > 0 || first.ends_with("-linux-gnu");
    std::error_code error;
    return first.starts_with('.') || (is_in_project_ && !is_usual) ||
           (holds_credentials(top_ / relative) && !fs::is_directory(top_ / relative, error)) ||
           std::ranges::any_of(private_parts,
                               [&](std::string_view part) { return is_within(relative.native(), part); });
  }

  // Whether something private lies beneath this part.
  [[nodiscard]] bool holds_private_part(const fs::path& relative) const {
    std::error_code error;
    return std::ranges::any_of(private_parts, [&](std::string_view part) {
      return is_within(part, relative.native()) && fs::exists(fs::symlink_status(top_ / part, error));
    });
  }

  fs::path top_;
  bool is_in_project_;
};

// A Node.js package needs the ones beside it, and those above it.
std::optional<fs::path> outermost_node_modules(const fs::path& path) {
  fs::path folder;
  for (const fs::path& name : path) {
    folder /= name;
    if (name == "node_modules") return folder;
  }
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> installation_of(const fs::path& program, bool is_own, const Project& project) {
  fs::path folder = program.parent_path();
  if (const auto packages = outermost_node_modules(folder))
    return may_be_mounted(*packages, project) ? packages : std::nullopt;
  if (folder.filename() == "bin" || folder.filename() == "sbin" || folder.filename() == "condabin")
    folder = folder.parent_path();
  std::error_code error;
  const bool is_jdk = fs::is_regular_file(folder / "lib/modules", error);  // Projects have a folder of that name.
  const bool is_installation = has_any_of(folder, signs_of_installation) || has_python_library(folder) || is_jdk ||
                               (is_own && has_any_of(folder, weak_signs_of_installation));
  if (is_installation && may_be_mounted(folder, project)) return folder;
  return std::nullopt;
}

bool holds_packages(const fs::path& folder) {
  return outermost_node_modules(folder) || has_any_of(folder.parent_path(), std::array{"pyvenv.cfg"});
}

Result<PublicParts> public_parts_of(const fs::path& installation, bool is_in_project) {
  PublicParts found;
  // These have too many entries to take one by one, and their hidden names are the package manager's own, such as .bin.
  const bool is_packages = installation.filename() == "node_modules" || installation.filename() == "site-packages";
  if (!is_packages) PartFinder(installation, is_in_project).add_entries({}, found);
  if (found.left_out.empty()) found.parts = {{installation}};
  for (PublicParts::Part& part : found.parts) {
    if (std::error_code error; !fs::is_directory(part.from, error)) continue;
    ENTOMB_LET(part.covered, credentials_beneath(part.from));
    for (const std::string& file : part.covered) found.left_out.push_back(part.name / file);
  }
  std::ranges::sort(found.left_out);
  return found;
}

}  // namespace entomb::cli
