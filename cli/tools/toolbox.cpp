#include "cli/tools/toolbox.hpp"

#include <algorithm>
#include <fstream>

#include "cli/tools/installation.hpp"
#include "cli/tools/program_search.hpp"
#include "cli/tools/python_packages.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/request.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

namespace fs = std::filesystem;

constexpr int most_steps = 40;  // Of links and interpreters; as many links as the kernel follows.

bool is_seen_by_every_job(const fs::path& path) {
  constexpr std::string_view folders[] = {"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives"};
  return std::ranges::any_of(folders, [&](std::string_view folder) { return is_within(path.native(), folder); });
}

}  // namespace

Result<> Toolbox::add(const std::string& program) {
  return in_field("--tool " + quote(program), ErrorCode::usage, add_on_path(program, 0));
}

Result<> Toolbox::add_on_path(const std::string& program, int depth) {
  ENTOMB_LET(fs::path file, find_program(program));
  if (std::error_code error; fs::is_symlink(file.parent_path(), error) && !is_seen_by_every_job(file))
    file = fs::canonical(file.parent_path(), error) / file.filename();
  const std::string folder = file.parent_path();
  if (folder.find(':') != std::string::npos)
    return make_error(ErrorCode::usage, "{} has a colon in it, and so cannot be on a PATH", quote(folder));
  const bool is_listed =
      std::ranges::count(search_path_, folder) > 0 || std::ranges::count(split(default_search_path, ':'), folder) > 0;
  if (!is_listed) search_path_.push_back(folder);
  return add_file(file, depth);
}

// Each link on the way can lie in an installation of its own, as a virtualenv's python does.
Result<> Toolbox::add_file(fs::path file, int depth) {
  std::error_code error;
  // A script may come from a tree that is not trusted, and can name any file as its interpreter.
  if (!is_program(file)) return success();
  for (; depth < most_steps; ++depth) {
    if (!is_seen_by_every_job(file)) add_installation(file);
    if (!fs::is_symlink(file, error)) return add_interpreter(file, depth + 1);
    const fs::path target = fs::read_symlink(file, error);
    const fs::path beside = (file.parent_path() / target).lexically_normal();
    // They differ if the link climbs out of a folder that is itself a link.
    file = fs::equivalent(beside, file, error) ? beside
                                               : (fs::canonical(file.parent_path(), error) / target).lexically_normal();
  }
  return make_error(ErrorCode::usage, "its links or interpreters form a loop");
}

Result<> Toolbox::add_interpreter(const fs::path& script, int depth) {
  std::array<char, 257> start{};  // The kernel reads 256 bytes of a #! line.
  std::ifstream(script).get(start.data(), start.size());
  const std::string_view line = start.data();
  if (!line.starts_with("#!")) return success();
  std::vector<std::string> words = split(trim(line.substr(2)), ' ');
  if (words.empty()) return success();
  if (!words[0].ends_with("/env")) return words[0].starts_with('/') ? add_file(words[0], depth) : success();
  const auto name = std::find_if(words.begin() + 1, words.end(), [](const std::string& word) {
    return word.find_first_of("-=") != 0 && word.find('=') == std::string::npos;
  });
  if (name == words.end()) return success();
  // The one beside the script comes first on the job's PATH, as nvm's node does for its npm.
  for (const std::string& folder : search_path_) {
    if (::access((fs::path(folder) / *name).c_str(), X_OK) == 0) return add_file(fs::path(folder) / *name, depth);
  }
  return in_field("its interpreter " + quote(*name), ErrorCode::usage, add_on_path(*name, depth));
}

void Toolbox::add_installation(const fs::path& file) {
  if (std::ranges::any_of(folders_, [&](const fs::path& folder) { return is_within(file.native(), folder.native()); }))
    return;
  const std::optional<fs::path> installation = installation_of(file);
  if (!installation) {
    if (mounts_.insert(file).second) notes_.push_back(formatted("--tool mounts {}", quote(file.native())));
    // pip install --user
    const fs::path base = file.parent_path().parent_path();
    if (base.filename() != ".local") return;
    for (const fs::path& packages : site_packages_in(base)) {
      variables_["PYTHONUSERBASE"] = base;
      add_folder(packages);
    }
    return;
  }
  add_folder(*installation);
  std::error_code error;
  if (fs::exists(*installation / "release", error) && fs::exists(*installation / "bin/java", error))
    variables_.emplace("JAVA_HOME", *installation);
  if (const auto base = base_python_of(*installation)) (void)add_file(*base, most_steps / 2);
  for (const fs::path& packages : site_packages_in(*installation))
    std::ranges::move(warn_of_editable_installs(packages), std::back_inserter(notes_));
}

void Toolbox::add_folder(const fs::path& folder) {
  if (!folders_.insert(folder).second) return;
  const PublicParts parts = public_parts_of(folder);
  mounts_.insert(parts.paths.begin(), parts.paths.end());
  notes_.push_back(formatted("--tool mounts {}{}", quote(folder.native()),
                             parts.left_out.empty() ? "" : ", without " + printable(join(parts.left_out, ", "))));
}

std::vector<std::string> Toolbox::mounts() const {
  std::vector<std::string> outermost;
  for (const std::string& path : mounts_) {
    if (std::ranges::none_of(outermost, [&](const std::string& outer) { return is_within(path, outer); }))
      outermost.push_back(path);
  }
  return outermost;
}

}  // namespace entomb::cli
