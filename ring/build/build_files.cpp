#include "ring/build/build_files.hpp"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <filesystem>

#include "core/base/files.hpp"
#include "core/dockerfile/exclusions.hpp"
#include "core/policy/advice.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// Reads a file of the context, or one that lies beside a Dockerfile elsewhere. Either way, `path` stays beneath
// `folder`.
Result<std::optional<std::string>> read_beneath(const Fd& folder, const std::string& path, size_t limit) {
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
  const Fd found(static_cast<int>(::syscall(SYS_openat2, folder.get(), path.c_str(), &how, sizeof how)));
  const int cause = errno;
  if (!found && cause == ENOENT) return std::nullopt;
  if (!found && cause == EXDEV) return dockerfile::mistake("{} is a link that leads out of its folder", quote(path));
  if (!found) return os_error("cannot open " + quote(path), cause, ErrorCode::build_failed);
  struct stat status{};
  if (::fstat(found.get(), &status) < 0 || !S_ISREG(status.st_mode))
    return dockerfile::mistake("{} is no file", quote(path));
  if (std::cmp_greater(status.st_size, limit))
    return dockerfile::mistake("{} has more than {} bytes", quote(path), limit);
  const Fd file(::open(formatted("/proc/self/fd/{}", found.get()).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return os_error("cannot read " + quote(path), errno, ErrorCode::build_failed);
  ENTOMB_LET(std::string text, read_all(file.get(), path, limit));
  return std::optional(std::move(text));
}

struct DockerfilePlace {
  Fd folder;
  std::string path;
};

Result<DockerfilePlace> find_dockerfile(const BuildRequest& request, const HostAccess& access) {
  const std::filesystem::path file = std::filesystem::path(request.file).lexically_normal();
  const std::string inside = file.lexically_relative(std::filesystem::path(request.context + "/").lexically_normal());
  const bool is_elsewhere = !request.file.empty() && is_within(inside, "..");
  const std::string folder =
      is_elsewhere ? std::filesystem::path(request.file).parent_path().string() : request.context;
  ENTOMB_LET(Fd opened, access.open(HostAccess::Use::input, folder, O_PATH | O_DIRECTORY));
  if (!request.file.empty())
    return DockerfilePlace{std::move(opened), is_elsewhere ? file.filename().string() : inside};
  for (const char* name : {"Dockerfile", "dockerfile", "Containerfile"}) {
    if (::faccessat(opened.get(), name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
      return DockerfilePlace{std::move(opened), name};
  }
  return DockerfilePlace{std::move(opened), "Dockerfile"};
}

}  // namespace

Result<BuildFiles> BuildFiles::read(const BuildRequest& request, const HostAccess& access, const std::string& state) {
  constexpr size_t longest_ignore = dockerfile::Exclusions::longest_file;
  ENTOMB_LET(const Fd context, in_field("context", ErrorCode::build_failed,
                                        request.context.empty() ? Fd()
                                                                : access.open(HostAccess::Use::input, request.context,
                                                                              O_PATH | O_DIRECTORY)));
  std::optional<std::string> text = request.text;
  std::optional<std::string> ignore;
  if (!text) {
    ENTOMB_LET(const DockerfilePlace place,
               in_field("file", ErrorCode::build_failed, find_dockerfile(request, access)));
    ENTOMB_LET(text, read_beneath(place.folder, place.path, dockerfile::longest_file));
    if (!text)
      return dockerfile::mistake("there is no {} in {}", quote(place.path), quote(path_of(place.folder)))
          .with_fix("name one with -f");
    ENTOMB_LET(ignore, read_beneath(place.folder, place.path + ".dockerignore", longest_ignore));
  }
  if (!ignore && context) {
    ENTOMB_LET(ignore, read_beneath(context, ".dockerignore", longest_ignore));
  }
  BuildFiles files;
  ENTOMB_LET(files.dockerfile, dockerfile::parse(*text));
  ENTOMB_LET(files.ignore,
             in_field(".dockerignore", ErrorCode::build_failed, dockerfile::Exclusions::read(ignore.value_or(""))));
  std::error_code unreadable;
  const std::string real_state = std::filesystem::weakly_canonical(state, unreadable);
  if (const std::string top = path_of(context); context && is_within(real_state, top))
    files.ignore.push_back(literal_glob(real_state.substr(top.size())));
  return files;
}

}  // namespace entomb
