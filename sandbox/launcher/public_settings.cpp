#include "sandbox/launcher/public_settings.hpp"

#include <sys/sendfile.h>
#include <sys/stat.h>

#include <cstring>

#include "sandbox/system/folder.hpp"
#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

// A name may have one "*". Nothing belongs here in which an administrator would put a password, a token or a proxy: so
// not pip.conf, npmrc, gitconfig, Maven's settings.xml, php.ini, R's *.site files, profile or environment.
constexpr std::string_view public_settings[] = {
    // The system.
    "localtime", "timezone", "*-release", "debian_version", "protocols", "services", "shells", "ssl/openssl.cnf",
    // Programs that cannot work without theirs.
    "ld-musl-*.path", "python3*/sitecustomize.py", "maven/m2.conf", "maven/logging/simplelogger.properties",
    "R/Renviron", "R/Makeconf", "R/ldpaths", "php/*/cli/conf.d/*.ini", "matplotlibrc", "octave.conf", "papersize",
    "xml/catalog", "mono/config", "mono/*/machine.config"};

bool matches(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern;
  const size_t end_size = pattern.size() - star - 1;
  return name.size() >= star + end_size && name.starts_with({pattern.begin(), star}) &&
         name.ends_with({pattern.end() - end_size, end_size});
}

// `path` is relative both to the host's root and to the new one.
Try<> copy_setting(int folder, const char* name, const Text& path) {
  const bool is_top = path.view().rfind('/') == std::strlen("etc");
  // Programs read the name of the time zone from its link.
  if (std::array<char, 128> target{}; ::readlinkat(folder, name, target.data(), target.size() - 1) > 0) {
    const std::string_view text = target.data();
    if (is_top && (text.starts_with("/usr/") || text.starts_with("../usr/")) && text.size() < target.size() - 1)
      return check(Step::root, ::symlink(target.data(), path.c_str()));
  }
  // The launcher of a supervisor that is root can read more than a job may.
  const Fd source(::openat(folder, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  if (::fstat(source.get(), &status) < 0 || !S_ISREG(status.st_mode) || (status.st_mode & S_IROTH) == 0)
    return success();
  if (!is_top) ENTOMB_TRY(make_path(Step::root, path.c_str(), false));
  ENTOMB_LET(const Fd copy, open_file(Step::root, AT_FDCWD, path.c_str(), O_WRONLY | O_CREAT));
  off_t offset = 0;
  return check(Step::root, ::sendfile(copy.get(), source.get(), &offset, static_cast<size_t>(status.st_size)));
}

// Copies what `pattern` matches at or beneath `name`, which lies in the folder `above`.
Try<> copy_matches(int folder, const char* name, std::string_view above, std::string_view pattern) {
  const size_t slash = pattern.find('/');
  if (!matches({pattern.begin(), std::min(slash, pattern.size())}, name)) return success();
  const Text path(above, "/", name);
  if (slash == std::string_view::npos) return copy_setting(folder, name, path);
  pattern.remove_prefix(slash + 1);
  const Fd inner(::openat(folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (struct stat status{}; ::fstat(inner.get(), &status) < 0 || (status.st_mode & S_IXOTH) == 0) return success();
  // Listing a folder takes longer than looking one name up.
  const Text next(std::string_view(pattern.begin(), std::min(pattern.find('/'), pattern.size())));
  if (next.view().find('*') == std::string_view::npos)
    return copy_matches(inner.get(), next.c_str(), path.view(), pattern);
  return for_each_name(Step::root, inner.get(),
                       [&](const char* entry) { return copy_matches(inner.get(), entry, path.view(), pattern); });
}

}  // namespace

Try<> copy_if_public(const Fd& etc, const char* name) {
  for (const std::string_view pattern : public_settings) ENTOMB_TRY(copy_matches(etc.get(), name, "etc", pattern));
  return success();
}

}  // namespace entomb::launcher
