#include "cli/tools/toolbox.hpp"

#include <algorithm>

#include "cli/environment.hpp"
#include "cli/tools/credentials.hpp"
#include "cli/tools/program_search.hpp"
#include "cli/tools/python_packages.hpp"
#include "cli/tools/version_managers.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

namespace fs = std::filesystem;

constexpr int most_steps = 40;  // Of links and interpreters; as many links as the kernel follows.

Error not_asked_for(const std::string& program) {
  return make_error(ErrorCode::usage,
                    "it leads to {}, but a program that is not on your PATH, or is in the project, may bring in only "
                    "your own interpreters",
                    quote(program))
      .with_fix("if the job may read that and its installation, add another --tool for it");
}

}  // namespace

Result<> Toolbox::add(const std::vector<std::string>& programs) {
  const auto flag = [&](size_t i) { return "--tool " + quote(programs[i]); };
  // All are admitted first, so that one may lead to another in any order.
  std::vector<Admitted> admitted(programs.size());
  for (size_t i = 0; i < programs.size(); ++i) {
    ENTOMB_LET(admitted[i], in_field(flag(i), ErrorCode::usage, admit_on_path(programs[i])));
  }
  for (size_t i = 0; i < programs.size(); ++i) ENTOMB_TRY(in_field(flag(i), ErrorCode::usage, follow(admitted[i], 0)));
  return success();
}

Result<Toolbox::Admitted> Toolbox::admit_on_path(const std::string& program) {
  ENTOMB_LET(const fs::path found, find_program(program));
  ENTOMB_TRY(check_folder_links(found, NamedBy::user));
  ENTOMB_LET(const std::optional<fs::path> behind, program_behind(found, project_, own_));
  ENTOMB_LET(Admitted admitted, behind ? admit(*behind, NamedBy::own_file) : admit(found, NamedBy::user));
  const std::string folder = admitted.place.parent_path();
  if (folder.find(':') != std::string::npos)
    return make_error(ErrorCode::usage, "{} has a colon in it, and so cannot be on a PATH", quote(folder));
  const bool is_listed =
      std::ranges::count(search_path_, folder) > 0 || std::ranges::count(split(default_search_path, ':'), folder) > 0;
  if (!is_listed) search_path_.push_back(folder);
  return admitted;
}

// Whoever names a path trusts the folders that it seems to be in. A link that leads out of its folder must be the
// user's.
Result<> Toolbox::check_folder_links(const fs::path& file, NamedBy named_by) const {
  const bool is_vouched_for =
      named_by == NamedBy::own_file || std::ranges::count(own_.search_path(), file.parent_path()) > 0;
  for (const fs::path& link : links_on_the_way_to(file.parent_path())) {
    if (is_within(real_path(link).native(), link.parent_path().native())) continue;
    const bool is_users = is_vouched_for || is_common_ground(link.parent_path()) || own_.holds(link);
    if (!is_users || project_.holds(link)) return unfollowed_link(link, real_place(file));
  }
  return success();
}

Result<Toolbox::Admitted> Toolbox::admit(const fs::path& file, NamedBy named_by) {
  Admitted program{real_place(file)};
  switch (named_by) {
    case NamedBy::user:
      program.is_own = own_.holds(program.place);
      break;
    case NamedBy::own_file:
      ENTOMB_TRY(check_folder_links(file, named_by));
      program.is_own = !project_.holds(program.place);
      break;
    case NamedBy::other_file:
      program.is_own = own_.has_interpreter(program.place);
      if (!program.is_own && !mounts_.shows(program.place)) return not_asked_for(program.place);
      break;
  }
  if (!mounts_.shows(program.place)) ENTOMB_TRY(add_installation(program));
  mounts_.add_spelling(file.lexically_normal());
  return program;
}

// Each link on the way can lie in an installation of its own, as a virtualenv's python does.
Result<> Toolbox::follow(const Admitted& program, int depth) {
  if (depth == most_steps) return make_error(ErrorCode::usage, "its links or interpreters form a loop");
  std::error_code is_no_link;
  const fs::path target = fs::read_symlink(program.place, is_no_link);
  const std::string interpreter = is_no_link ? interpreter_of(program.place) : "";
  if (!is_no_link) ENTOMB_TRY(follow_to(program.place.parent_path() / target, program, depth));
  if (interpreter.starts_with('/')) ENTOMB_TRY(follow_to(interpreter, program, depth));
  // A relative path is for the job to find, from its own current folder.
  if (!interpreter.empty() && interpreter.find('/') == std::string::npos)
    ENTOMB_TRY(in_field("its interpreter " + quote(interpreter), ErrorCode::usage,
                        follow_to_name(interpreter, program, depth)));
  if (const auto base = base_pythons_.extract(program.place)) return follow_to(base.mapped(), program, depth);
  return success();
}

Result<> Toolbox::follow_to(const fs::path& file, const Admitted& from, int depth) {
  if (!is_program(file)) return success();  // The job will find that it cannot run it.
  ENTOMB_LET(const Admitted next, admit(file, from.is_own ? NamedBy::own_file : NamedBy::other_file));
  return follow(next, depth + 1);
}

Result<> Toolbox::follow_to_name(const std::string& name, const Admitted& from, int depth) {
  // The one beside the script comes first on the job's PATH, as nvm's node does for its npm.
  for (const std::string& folder : search_path_) {
    const fs::path file = fs::path(folder) / name;
    const bool is_own = own_.holds(file);
    if (is_program(file) && (is_own || mounts_.shows(file)))
      return follow_to(file, {from.place, from.is_own && is_own}, depth);
  }
  if (!from.is_own && !names_an_interpreter(name)) {
    ENTOMB_LET(const fs::path found, find_program(name));
    return follow_to(found, from, depth);
  }
  ENTOMB_LET(const Admitted next, admit_on_path(name));
  return follow(next, depth + 1);
}

Result<> Toolbox::add_installation(const Admitted& program) {
  const fs::path& file = program.place;
  if (const auto installation = installation_of(file, program.is_own, project_)) {
    const bool is_in_project = project_.holds(file) || (!program.is_own && work_tree_of(file));
    ENTOMB_TRY(add_folder(*installation, is_in_project));
    std::error_code error;
    if (fs::exists(*installation / "release", error) && fs::exists(*installation / "bin/java", error))
      variables_.emplace("JAVA_HOME", *installation);
    if (const auto base = base_python_of(*installation)) base_pythons_.emplace(file, *base);
    for (const fs::path& packages : site_packages_in(*installation))
      std::ranges::move(warn_of_editable_installs(packages), std::back_inserter(notes_));
    if (mounts_.shows(file)) return success();
  }
  if (holds_credentials(real_path(file)))
    return make_error(ErrorCode::usage, "{} is where credentials are kept", quote(real_path(file).native()));
  mounts_.add(file, {{real_path(file)}});
  notes_.push_back(formatted("--tool mounts {}", quote(file.native())));
  // pip install --user
  const fs::path base = file.parent_path().parent_path();
  if (project_.holds(base) || base != real_path(fs::path(variable("HOME").value_or("/")) / ".local")) return success();
  for (const fs::path& packages : site_packages_in(base)) {
    variables_["PYTHONUSERBASE"] = base;
    if (!mounts_.shows(packages)) ENTOMB_TRY(add_folder(packages, false));
  }
  return success();
}

Result<> Toolbox::add_folder(const fs::path& folder, bool is_in_project) {
  ENTOMB_LET(PublicParts found, public_parts_of(folder, is_in_project));
  mounts_.add(folder, std::move(found.parts));
  notes_.push_back(formatted("--tool mounts {}{}", quote(folder.native()),
                             found.left_out.empty() ? "" : ", without " + printable(join(found.left_out, ", "))));
  return success();
}

}  // namespace entomb::cli
