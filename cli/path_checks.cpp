#include "cli/path_checks.hpp"

#include "cli/job/job_flags.hpp"
#include "cli/project.hpp"
#include "cli/tools/credentials.hpp"
#include "core/job/request_fields.hpp"

namespace entomb::cli {
namespace {

namespace fs = std::filesystem;

struct UsedPath {
  std::string path;
  bool is_only_read;
};

Result<> check_paths(std::vector<UsedPath> used, const std::vector<std::string>& trees) {
  std::erase_if(used, [](const UsedPath& one) { return links_on_the_way_to(one.path).empty(); });
  if (used.empty()) return success();  // Nearly always, and then nothing is spent on finding the project.
  const Project project(trees);
  for (const auto& [path, is_only_read] : used) {
    const auto link = project.link_on_the_way_to(path);
    if (!link) continue;
    const fs::path real = real_path(path);
    std::error_code error;
    const bool is_ordinary = project.holds(real) && fs::is_regular_file(real, error) && !holds_credentials(real);
    if (!is_only_read || !is_ordinary) return unfollowed_link(*link, real);
  }
  return success();
}

}  // namespace

Result<> refuse_project_links(const Arguments& arguments) {
  std::vector<UsedPath> used;
  for (const char* flag : {"--result", "--adopt-to", "--to", "--state", "--export-json", "--export-csv",
                           "--export-markdown", "--export-svg"}) {
    if (const auto path = arguments.last(flag)) used.push_back({*path, false});
  }
  for (const char* flag : {"--request", "--partner"}) {
    if (const auto path = arguments.last(flag)) used.push_back({*path, true});
  }
  if (arguments.command == "batch" || arguments.command == "put") {
    for (const std::string& operand : arguments.operands) used.push_back({split_from_and_to(operand).first, true});
  }
  return used.empty() ? success() : check_paths(std::move(used), named_trees(arguments));
}

Result<> refuse_project_links(Request& request) {
  using Use = HostAccess::Use;
  std::vector<UsedPath> used;
  std::vector<std::string> trees;
  visit_host_paths(request, [&](Use use, const std::string& path) {
    used.push_back({path, use != Use::scratch});
    if (use == Use::repo || use == Use::input) trees.push_back(path);
  });
  for (const Mount& overlay : request.overlays) trees.push_back(overlay.from);
  auto checked = check_paths(std::move(used), trees);
  if (!checked) return make_error(ErrorCode::invalid_request, "{}", checked.error().message);
  return success();
}

std::vector<std::string> named_trees(const Arguments& arguments) {
  std::vector<std::string> trees;
  if (const auto url = arguments.last("--repo")) trees.push_back(without_file_scheme(*url));
  for (const char* flag : {"--input", "--overlay"}) {
    for (const std::string& text : arguments.all(flag)) trees.push_back(split_from_and_to(text).first);
  }
  return trees;
}

}  // namespace entomb::cli
