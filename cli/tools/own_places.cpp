#include "cli/tools/own_places.hpp"

#include <algorithm>

#include "cli/environment.hpp"
#include "cli/tools/version_managers.hpp"
#include "core/base/files.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {

namespace fs = std::filesystem;

OwnPlaces::OwnPlaces(const Project& project) : project_(project) {
  const auto is_own = [&](const fs::path& folder) {
    return folder.is_absolute() && !project.holds(real_path(folder)) && !project.link_on_the_way_to(folder);
  };
  for (const std::string& folder : split(variable("PATH").value_or(""), ':')) {
    if (is_own(folder)) search_path_.push_back((fs::path(folder) / "").lexically_normal().parent_path());
  }
  for (const fs::path& folder : folders_of_versions()) {
    if (is_own(folder)) shelves_.push_back(real_path(folder));
  }
}

bool OwnPlaces::holds(const fs::path& file) const {
  if (project_.holds(file)) return false;
  const auto is_on_shelf = [&](const fs::path& shelf) { return is_within(file.native(), shelf.native()); };
  // A link on the PATH vouches for the program that it leads to, as /usr/local/bin/python3 does for one in /opt.
  const auto is_on_path = [&](const fs::path& folder) {
    return real_path(folder) == file.parent_path() || real_path(folder / file.filename()) == file;
  };
  return is_seen_by_every_job(file) || std::ranges::any_of(shelves_, is_on_shelf) ||
         std::ranges::any_of(search_path_, is_on_path);
}

bool OwnPlaces::has_interpreter(const fs::path& file) const {
  return names_an_interpreter(file.filename()) && holds(file);
}

bool names_an_interpreter(const std::string& name) {
  constexpr std::string_view interpreters[] = {
      "python", "pypy", "graalpy", "node",  "nodejs",  "deno",    "bun",    "ruby", "jruby", "perl", "php",
      "lua",    "java", "julia",   "tclsh", "Rscript", "escript", "elixir", "sh",   "bash",  "dash", "zsh"};
  const size_t version = name.find_first_of("0123456789");
  // Python's builds add a letter to the version, as in python3.13t.
  return name.find_first_not_of("0123456789.dmt", version) == std::string::npos &&
         std::ranges::count(interpreters, name.substr(0, version)) > 0;
}

bool is_seen_by_every_job(const fs::path& path) {
  constexpr std::string_view folders[] = {"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives"};
  return std::ranges::any_of(folders, [&](std::string_view folder) { return is_within(path.native(), folder); });
}

fs::path users_folder(const char* variable_name, const char* in_home) {
  const fs::path folder = variable(variable_name).value_or(fs::path(variable("HOME").value_or("")) / in_home);
  return folder.is_absolute() ? folder : fs::path();
}

}  // namespace entomb::cli
