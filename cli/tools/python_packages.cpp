#include "cli/tools/python_packages.hpp"

#include "cli/project.hpp"
#include "core/base/format.hpp"
#include "core/job/request.hpp"
#include "core/text/fields.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code error;
  return {fs::directory_iterator(folder, error), fs::directory_iterator()};
}

// pip and uv record it in direct_url.json (PEP 610), and older setuptools in an .egg-link file.
std::string editable_tree(const fs::path& entry) {
  if (entry.extension() == ".egg-link") {
    const std::string text = read_plain_file(entry);
    return text.substr(0, text.find('\n'));
  }
  if (entry.extension() != ".dist-info") return {};
  const auto document = parse_json(read_plain_file(entry / "direct_url.json"));
  if (!document) return {};
  std::optional<Error> ignored;
  const Field root(document.value(), ignored);
  bool is_editable = false;
  root["dir_info"]["editable"].read(is_editable);
  return is_editable ? without_file_scheme(root["url"].text()) : "";
}

}  // namespace

std::optional<fs::path> base_python_of(const fs::path& installation) {
  for (const std::string& line : split(read_plain_file(installation / "pyvenv.cfg"), '\n')) {
    const size_t equals = line.find('=');
    if (equals == std::string::npos || trim(line.substr(0, equals)) != "home") continue;
    const fs::path python = fs::path(trim(std::string_view(line).substr(equals + 1))) / "python3";
    if (python.is_absolute() && ::access(python.c_str(), X_OK) == 0) return python.lexically_normal();
  }
  return std::nullopt;
}

std::vector<fs::path> site_packages_in(const fs::path& installation) {
  std::vector<fs::path> folders;
  std::error_code error;
  for (const fs::path& entry : entries_of(installation / "lib")) {
    const fs::path folder = entry / "site-packages";
    if (real_path(folder) == folder && fs::is_directory(folder, error)) folders.push_back(folder);
  }
  return folders;
}

std::vector<std::string> warn_of_editable_installs(const fs::path& site_packages) {
  std::vector<std::string> warnings;
  for (const fs::path& entry : entries_of(site_packages)) {
    const fs::path tree = editable_tree(entry);
    if (tree.empty()) continue;
    std::error_code error;
    const bool has_src = tree.filename() == "src" || fs::is_directory(tree / "src", error);
    warnings.push_back(
        formatted("warning: {} is an editable install, so Python looks for it in the host's {}; "
                  "to import it from the checkout, pass --env PYTHONPATH={}{}",
                  quote(entry.stem().native()), quote(tree.native()), workspace_path, has_src ? "/src" : ""));
  }
  return warnings;
}

}  // namespace entomb::cli
