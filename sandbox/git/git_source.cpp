#include "sandbox/git/git_source.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr size_t most_alternates = 16;

class Locator {
 public:
  explicit Locator(const HostAccess& access) : access_(access) {}

  Result<GitSource> locate(const std::string& path) {
    ENTOMB_LET(const std::string top, resolve("/", path));
    source_.own = top;
    if (exists(top + "/.git")) {
      source_.tree = top;
      const std::string pointer = small_file(top + "/.git");
      ENTOMB_LET(source_.own,
                 resolve(top, pointer.starts_with("gitdir:") ? trim(std::string_view(pointer).substr(7)) : ".git"));
    }
    ENTOMB_LET(source_.common, resolve(source_.own, trim(small_file(source_.own + "/commondir"))));
    if (!exists(source_.own + "/HEAD") || !exists(source_.common + "/objects")) {
      return make_error(ErrorCode::repo_failed,
                        "{} is not the top folder of a git repository; --input copies any folder", quote(path));
    }
    ENTOMB_TRY(check_parts_belong_together(top));
    ENTOMB_TRY(add_alternates(source_.common + "/objects"));
    return std::move(source_);
  }

 private:
  static bool exists(const std::string& path) {
    return ::faccessat(AT_FDCWD, path.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
  }

  [[nodiscard]] Result<std::string> resolve(const std::string& base, std::string_view path) const {
    ENTOMB_LET(const Fd folder,
               access_.open(HostAccess::Use::repo, std::filesystem::path(base) / path, O_PATH | O_DIRECTORY));
    return path_of(folder);
  }

  // A folder that came in an archive can point at any repository on the host. But it cannot make that one point back.
  [[nodiscard]] Result<> check_parts_belong_together(const std::string& top) const {
    const auto& [common, own, tree, alternates] = source_;
    const bool has_own = is_within(own, top) || work_tree_named_by(own) == top;
    const bool has_common = common == own || is_within(common, top) || is_within(own, common + "/worktrees");
    if (has_own && has_common) return success();
    return make_error(ErrorCode::repo_failed, "{} points at the repository {}, which does not know it as a work tree",
                      quote(top), quote(has_own ? common : own))
        .with_fix("if you mean that repository, give its path; after moving a work tree, run: git worktree repair");
  }

  // A linked work tree's git folder names it in the file gitdir, and a submodule's in core.worktree. Empty if neither.
  [[nodiscard]] std::string work_tree_named_by(const std::string& own) const {
    std::string named = std::filesystem::path(trim(small_file(own + "/gitdir"))).parent_path();
    for (const std::string& line :
         split(small_file(own + "/config") + "\n" + small_file(own + "/config.worktree"), '\n')) {
      constexpr std::string_view setting = "worktree = ";
      if (named.empty() && trim(line).starts_with(setting)) named = unquoted(trim(line).substr(setting.size()));
    }
    const auto folder = resolve(own, named);
    return folder && !named.empty() ? folder.value() : "";
  }

  // A value as git writes it into a config.
  static std::string unquoted(std::string_view value) {
    std::string text;
    for (size_t i = 0; i < value.size(); ++i) {
      if (value[i] == '"') continue;
      if (value[i] == '\\' && i + 1 < value.size()) ++i;
      text += value[i];
    }
    return text;
  }

  // Empty unless it is a small regular file. Errors quote what it holds, so it may not be a link to another.
  [[nodiscard]] std::string small_file(const std::string& path) const {
    if (struct stat status{}; ::lstat(path.c_str(), &status) < 0 || !S_ISREG(status.st_mode)) return {};
    const auto file = access_.open(HostAccess::Use::repo, path, O_RDONLY | O_NONBLOCK);
    if (!file) return {};
    auto text = read_all(file.value().get(), path, 65536);
    return text ? std::move(text.value()) : "";
  }

  Result<> add_alternates(const std::string& objects) {
    for (const std::string& line : split(small_file(objects + "/info/alternates"), '\n')) {
      if (line.starts_with('#')) continue;
      if (source_.alternates.size() == most_alternates)
        return make_error(ErrorCode::repo_failed, "it has too many alternates");
      ENTOMB_LET(const std::string alternate, resolve(objects, line));
      // Objects alone give nothing to one who lacks their ids. Any other folder could hold a repository's refs.
      if (!alternate.ends_with("/objects") || !exists(alternate + "/pack"))
        return make_error(ErrorCode::repo_failed, "its alternate {} is no folder of git objects", quote(alternate));
      source_.alternates.push_back(alternate);
      ENTOMB_TRY(add_alternates(alternate));
    }
    return success();
  }

  const HostAccess& access_;
  GitSource source_;
};

}  // namespace

std::vector<std::string> GitSource::folders() const {
  std::vector<std::string> all = alternates;
  all.insert(all.end(), {common, own, tree});
  std::sort(all.begin(), all.end());
  std::vector<std::string> outermost;
  for (const std::string& folder : all) {
    const auto holds_it = [&](const std::string& outer) { return is_within(folder, outer); };
    if (!folder.empty() && std::none_of(outermost.begin(), outermost.end(), holds_it)) outermost.push_back(folder);
  }
  return outermost;
}

Result<GitSource> locate_repository(const std::string& url, const HostAccess& access) {
  return Locator(access).locate(url);
}

}  // namespace entomb
