#include "cli/project.hpp"

#include <algorithm>

#include "cli/environment.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {

namespace fs = std::filesystem;

Project::Project(std::span<const std::string> named) {
  const fs::path current = real_path(".");
  if (current.is_absolute() && !is_common_ground(current)) top_ = work_tree_of(current).value_or(current);
  if (top_) trees_.push_back(*top_);
  for (const std::string& folder : named) {
    if (std::error_code error; fs::is_directory(folder, error)) trees_.push_back(real_path(folder));
  }
}

bool Project::holds(const fs::path& path) const {
  return std::ranges::any_of(trees_, [&](const fs::path& tree) { return is_within(path.native(), tree.native()); });
}

bool Project::has_top_within(const fs::path& folder) const {
  return top_ && is_within(top_->native(), folder.native());
}

std::optional<fs::path> Project::link_on_the_way_to(const fs::path& path) const {
  for (const fs::path& link : links_on_the_way_to(path)) {
    if (holds(link)) return link;
  }
  return std::nullopt;
}

Error unfollowed_link(const fs::path& link, const fs::path& meant) {
  std::error_code error;
  return make_error(ErrorCode::usage, "{} is a link to {}, and a project's links do not choose the host's files",
                    quote(link.native()), quote(fs::read_symlink(link, error).native()))
      .with_fix(fs::exists(meant, error) ? formatted("if you mean {}, give that path", quote(meant.native()))
                                         : "remove it, or give another path");
}

bool is_common_ground(const fs::path& folder) {
  constexpr std::string_view shared[] = {"/", "/home", "/opt", "/srv", "/var", "/tmp", "/etc", "/mnt", "/usr"};
  const auto home = variable("HOME");
  return std::ranges::count(shared, folder.native()) > 0 ||
         (home && is_within(real_path(*home).native(), folder.native()));
}

std::optional<fs::path> work_tree_of(const fs::path& path) {
  std::optional<fs::path> top;
  for (fs::path folder = path; folder.has_relative_path() && !is_common_ground(folder); folder = folder.parent_path()) {
    if (std::error_code error; fs::exists(fs::symlink_status(folder / ".git", error))) top = folder;
  }
  return top;
}

fs::path real_path(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(absolute_path(path), error);
  return error ? path : real;
}

fs::path real_place(const fs::path& path) { return real_path(path.parent_path()) / path.filename(); }

std::vector<fs::path> links_on_the_way_to(const fs::path& path) {
  constexpr size_t most_links = 40;  // The kernel gives up after as many.
  std::vector<fs::path> links;
  std::vector<std::string> ahead = path_parts(absolute_path(path));
  fs::path reached = "/";
  for (size_t next = 0; next < ahead.size() && links.size() < most_links;) {
    const std::string name = ahead[next++];
    const fs::path place = name == ".." ? reached.parent_path() : reached / name;
    std::error_code is_no_link;
    const fs::path target = fs::read_symlink(place, is_no_link);
    if (is_no_link) {
      reached = place;
      continue;
    }
    links.push_back(place);
    if (target.is_absolute()) reached = "/";
    const std::vector<std::string> names = path_parts(target.native());
    ahead.insert(ahead.begin() + static_cast<ptrdiff_t>(next), names.begin(), names.end());
  }
  return links;
}

std::string read_plain_file(const fs::path& file) {
  if (std::error_code error; !fs::is_regular_file(fs::symlink_status(file, error))) return {};
  auto text = read_file(file, size_t{1} << 20);
  return text ? std::move(text.value()) : std::string();
}

}  // namespace entomb::cli
