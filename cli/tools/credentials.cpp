#include "cli/tools/credentials.hpp"

#include <algorithm>

#include "cli/tools/own_places.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_installed_files = 2'000'000;

constexpr std::string_view credential_files[] = {
    "/.env",           "/.envrc",       "/.npmrc",           "/npmrc",
    "/.yarnrc",        "/.yarnrc.yml",  "/.pypirc",          "/pip.conf",
    "/.condarc",       "/condarc",      "/.netrc",           "/.git-credentials",
    "/.git/config",    "/credentials",  "/credentials.toml", "/.pgpass",
    "/.bundle/config", "/.kube/config", "/.m2/settings.xml", "/.docker/config.json",
    "/id_rsa",         "/id_ecdsa",     "/id_ed25519"};
constexpr std::string_view credential_folders[] = {"/.ssh/", "/.aws/", "/.azure/", "/.gnupg/", "/.config/gcloud/"};

// Calls `visit` for each regular file beneath `folder`, for as long as it returns true.
Result<> for_each_file(const fs::path& folder, const std::function<bool(const fs::directory_entry&)>& visit) {
  std::error_code error;
  size_t count = 0;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
       !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    if (++count > most_installed_files) {
      return make_error(ErrorCode::usage, "{} has more than {} files to search for credentials", quote(folder.native()),
                        most_installed_files)
          .with_fix("use --mount");
    }
    std::error_code gone;
    if (!entry->is_symlink(gone) && entry->is_regular_file(gone) && !visit(*entry)) break;
  }
  if (error) return os_error("cannot search " + quote(folder.native()) + " for credentials", error.value());
  return success();
}

bool has_no_bytes(const fs::directory_entry& file) {
  std::error_code error;
  return file.file_size(error) == 0;
}

}  // namespace

bool holds_credentials(const fs::path& file) {
  const std::string_view path = file.native();
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (name.starts_with(".env.") && name != ".env.example") return true;
  return std::ranges::any_of(credential_files, [&](std::string_view end) { return path.ends_with(end); }) ||
         std::ranges::any_of(credential_folders,
                             [&](std::string_view folder) { return path.find(folder) != std::string_view::npos; });
}

Result<std::vector<std::string>> credentials_beneath(const fs::path& folder) {
  std::vector<std::string> found;
  ENTOMB_TRY(for_each_file(folder, [&](const fs::directory_entry& file) {
    if (holds_credentials(file.path()) && !has_no_bytes(file)) found.push_back(file.path().lexically_relative(folder));
    return true;
  }));
  return found;
}

Result<std::string> empty_file(const std::vector<std::string>& folders) {
  std::string found;
  std::error_code error;
  for (const std::string& folder : folders) {
    if (!fs::is_directory(folder, error)) continue;
    ENTOMB_TRY(for_each_file(folder, [&](const fs::directory_entry& file) {
      if (has_no_bytes(file) && ::access(file.path().c_str(), R_OK) == 0) found = file.path();
      return found.empty();
    }));
    if (!found.empty()) return found;
  }
  const fs::path cache = users_folder("XDG_CACHE_HOME", ".cache");
  if (cache.empty()) return make_error(ErrorCode::usage, "it needs a home, for an empty file to hide credentials with");
  const std::string made = cache / "entomb/empty";
  fs::create_directories(cache / "entomb", error);
  ENTOMB_TRY(open_at(AT_FDCWD, made, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK, 0644));
  return made;
}

}  // namespace entomb::cli
