#include "cli/tools/installation.hpp"

#include <algorithm>

#include "core/base/files.hpp"

namespace entomb::cli {
namespace {

namespace fs = std::filesystem;

// conda records the URL of each package, tokens included. Its other environments have credentials of their own.
constexpr std::string_view private_parts[] = {"pip.conf",
                                              ".npmrc",
                                              "npm/npmrc",
                                              "npmrc",
                                              "etc/npmrc",
                                              "lib/node_modules/npm/npmrc",
                                              "condarc",
                                              "condarc.d",
                                              "conda-meta",
                                              "pkgs",
                                              "envs",
                                              "etc/conda",
                                              "credentials",
                                              "credentials.toml",
                                              "auth.json",
                                              "netrc",
                                              "conf/settings.xml",
                                              "conf/settings-security.xml",
                                              "gradle.properties",
                                              "init.d",
                                              "conf/management/jmxremote.password"};

// What an installation has, and a mere folder of programs does not.
constexpr const char* signs_of_installation[] = {"pyvenv.cfg", "lib", "lib64", "libexec", "pkg/tool", "share", "sdk"};

// A home is known by its place, and by what logins leave in it.
bool is_or_holds_a_home(const fs::path& folder) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  const char* const own_home = std::getenv("HOME");
  if (own_home != nullptr && is_within(fs::weakly_canonical(own_home, error).native(), real.native())) return true;
  const auto has = [&](const char* name) { return fs::exists(real / name, error); };
  return real == "/root" || real.parent_path() == "/home" ||
         std::ranges::any_of(std::array{".ssh", ".bashrc", ".profile"}, has);
}

bool may_be_mounted(const fs::path& folder) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  constexpr std::string_view shared[] = {"/", "/home", "/opt", "/srv", "/var", "/tmp", "/etc", "/mnt"};
  return !error && std::ranges::count(shared, real.native()) == 0 && real.filename() != ".local" &&
         !is_or_holds_a_home(real);
}

// In node_modules the hidden names are the package manager's own, such as .bin.
bool is_private(const fs::path& top, const std::string& relative) {
  const bool is_hidden = relative.starts_with(top.filename() == "node_modules" ? ".." : ".");
  return is_hidden ||
         std::ranges::any_of(private_parts, [&](std::string_view part) { return is_within(relative, part); });
}

// Whether something private lies beneath this part.
bool holds_private_part(const fs::path& top, const fs::path& relative) {
  std::error_code error;
  return std::ranges::any_of(private_parts, [&](std::string_view part) {
    return is_within(part, relative.native()) && fs::exists(fs::symlink_status(top / part, error));
  });
}

// A folder with nothing private in it is taken whole. Otherwise its entries are taken one by one.
void add_public_parts(const fs::path& top, const fs::path& relative, PublicParts& parts) {
  std::error_code error;
  for (fs::directory_iterator entry(top / relative, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const fs::path name = relative / entry->path().filename();
    // A link that is mounted by itself shows what it leads to, so that is what counts. Outside, it begins with "..".
    std::error_code broken;
    const fs::path real = fs::canonical(entry->path(), broken).lexically_relative(fs::canonical(top, broken));
    const bool is_plain = entry->is_regular_file(broken) || entry->is_directory(broken);
    if (is_private(top, name)) {
      parts.left_out.push_back(name);
    } else if (is_plain && !is_private(top, real) && !holds_private_part(top, real) && !holds_private_part(top, name)) {
      parts.paths.push_back(entry->path());
    } else if (real == name && is_plain) {
      add_public_parts(top, name, parts);
    }
  }
}

}  // namespace

std::optional<fs::path> installation_of(const fs::path& program) {
  fs::path folder = program.parent_path();
  // A Node.js package needs the ones beside it.
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    if (above.filename() == "node_modules") return above;
  }
  if (folder.filename() == "bin" || folder.filename() == "sbin" || folder.filename() == "condabin")
    folder = folder.parent_path();
  std::error_code error;
  const auto has = [&](const char* name) { return fs::exists(folder / name, error); };
  if (std::ranges::any_of(signs_of_installation, has) && may_be_mounted(folder)) return folder;
  return std::nullopt;
}

PublicParts public_parts_of(const fs::path& installation) {
  PublicParts parts;
  add_public_parts(installation, {}, parts);
  if (parts.left_out.empty()) return {{installation}};
  std::ranges::sort(parts.left_out);
  return parts;
}

}  // namespace entomb::cli
