#include "sandbox/supervisor/reports/denial_advice.hpp"

#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <filters.hpp>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/seccomp/calls.hpp"

namespace entomb {
namespace {

constexpr const char* routine_paths[] = {"/sys/*",
                                         "/run/systemd*",
                                         "/var/run/nscd*",
                                         "/run/nscd*",
                                         "/etc/ld.so.preload",
                                         "/etc/selinux*",
                                         "/etc/resolv.conf",
                                         "/etc/gai.conf",
                                         "/etc/locale.*",
                                         "/etc/terminfo*",
                                         "/etc/inputrc",
                                         "/etc/bash.bashrc",
                                         "/etc/profile*",
                                         "/etc/gnutls*",
                                         "/etc/gitattributes",
                                         "/etc/pip.conf",
                                         "/etc/xdg*",
                                         "/etc/npmrc",
                                         "/etc/python*",
                                         "/etc/perl*",
                                         "/etc/mavenrc",
                                         "/etc/maven/settings.xml",
                                         "/etc/maven/toolchains.xml",
                                         "/etc/magic*",
                                         "/etc/debuginfod*",
                                         "/etc/default/*",
                                         "/tmp/*",
                                         "/dev/log",
                                         "*/__pycache__*",
                                         "*.pyc*"};

constexpr const char* secret_paths[] = {"*/.*",         "/etc/*shadow*", "/etc/ssh*", "/etc/ssl/private*",
                                        "*credential*", "*secret*",      "*token*",   "*.key",
                                        "*.pem",        "*/pip.conf",    "*npmrc",    "*/settings.xml"};

bool matches_one_of(std::span<const char* const> patterns, const std::string& path) {
  return std::ranges::any_of(patterns, [&](const char* pattern) { return ::fnmatch(pattern, path.c_str(), 0) == 0; });
}

// A folder at the top, such as /root, or a home.
bool may_hold_secrets(const std::string& path) {
  return matches_one_of(secret_paths, path) || path_parts(path).size() <= (is_within(path, "/home") ? 2 : 1);
}

bool is_among(std::string_view names, const std::string& name) {
  return std::ranges::count(split(names, ' '), name) > 0;
}

// A job that cannot find a program has tried /usr/bin. The user's own PATH may have it.
std::optional<PathAdvice> advise_on_program(const std::string& name, const HostAccess& access) {
  const char* const search_path = ::secure_getenv("PATH");
  for (const std::string& folder : split(search_path != nullptr ? search_path : "", ':')) {
    const std::string path = formatted("{}/{}", folder, name);
    if (folder.starts_with('/') && access.open(HostAccess::Use::mount, path, O_PATH))
      return PathAdvice{path, "--tool " + shell_word(name)};
  }
  return std::nullopt;
}

std::string fix_for_missing(wire::Clue::Kind kind, const std::string& path, const Fd& found) {
  struct stat status{};
  ::fstat(found.get(), &status);
  if (S_ISSOCK(status.st_mode)) return "no flag: a job reaches none of the host's services";
  if (is_within(path, "/dev") || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
    return "no flag: a job has none of the host's devices";
  if (path == "/etc/resolv.conf") return "--allow, without which a job has no DNS";
  const bool is_program =
      S_ISREG(status.st_mode) && (status.st_mode & 0111) != 0 &&
      (kind == wire::Clue::Kind::missing_program || std::filesystem::path(path).parent_path().filename() == "bin");
  if (is_program) return "--tool " + shell_word(path);
  return "--mount " + shell_word(path) + (may_hold_secrets(path) ? ", but it may hold secrets" : "");
}

std::string fix_for_write(const std::string& path, const HostAccess& access) {
  // An overlay would show the job the sockets of the host's services.
  if (is_within(path, "/run") || is_within(path, "/var/run"))
    return "--cache empty-run:/run:private, which gives it an empty folder there, without /run/lock";
  const std::string folder = std::filesystem::path(path).parent_path();
  if (path_parts(folder).size() >= 2 && !is_within(folder, "/workspace") &&
      access.open(HostAccess::Use::mount, folder, O_PATH | O_DIRECTORY))
    return formatted("--overlay {}, since it is read-only", shell_word(folder));
  return "it is read-only: write in /workspace, /tmp or ~, or give its folder with --overlay";
}

}  // namespace

std::string shell_word(const std::string& text) {
  const auto has_only = [&](std::string_view others) {
    return std::ranges::all_of(text, [&](char character) {
      return std::isalnum(character & 0xff) != 0 || others.find(character) != std::string_view::npos;
    });
  };
  if (text.starts_with('-')) return "NAME";
  if (has_only("_./+@:-")) return text;
  return has_only("_./+@:- []~=,") ? formatted("'{}'", text) : "NAME";
}

void adapt_to_image(Denial& denial) {
  if (denial.fix.starts_with("--tool ")) denial.fix = "no flag: install it in the image";
  if (denial.fix.starts_with("--overlay ") || denial.fix.starts_with("it is read-only"))
    denial.fix = "--user root, unless it is in a mount: an image is otherwise read-only";
}

CallAdvice advise_on_call(uint32_t number) {
  const std::string name =
      number < std::size(filters::call_names) ? filters::call_names[number] : formatted("number {}", number);
  const auto takes_ids = [&](const calls::TakingIds& group) { return is_among(group.names, name); };
  if (std::ranges::any_of(calls::taking_ids, takes_ids)) return {name, "--user root, which pretends to have done it"};
  if (is_among(calls::privileged, name)) return {name, "no flag: no job has that privilege"};
  if (name == "clone" || is_among(calls::for_building_sandboxes, name))
    return {name, "no flag: a job can make no namespace or mount, so turn the program's own sandbox off"};
  if (is_among("sendfile splice", name))
    return {name, "no flag: without an offset it could stall the supervisor", true};
  if (is_among("socket socketpair", name))
    return {name, "no flag: a job has only UNIX, IP and route netlink sockets", true};
  if (name == "sched_setaffinity") return {name, "leave out --cores"};
  const bool is_routine = name.starts_with("io_uring") || name.starts_with("number ") ||
                          is_among("fchmodat2 name_to_handle_at mseal listmount statmount", name);
  return {name, "no flag: it is closed, to keep the kernel's surface small", is_routine};
}

std::optional<PathAdvice> advise_on_path(wire::Clue::Kind kind, const std::string& path, bool is_named,
                                         const HostAccess& access) {
  using Kind = wire::Clue::Kind;
  if (path == "/etc/locale.alias") return std::nullopt;  // Every program that sets its locale looks for it.
  const bool is_routine = matches_one_of(routine_paths, path);
  if (kind == Kind::read_only) return PathAdvice{path, fix_for_write(path, access), is_routine};
  if (kind == Kind::unreadable)
    return PathAdvice{path, "make it readable for the job's user, or copy it in with --input", is_routine};
  if (is_within(path, "/usr/bin"))
    return is_named ? advise_on_program(path.substr(path.rfind('/') + 1), access) : std::nullopt;

  const auto found = access.open(HostAccess::Use::mount, path, O_PATH);
  if (found) return PathAdvice{path, fix_for_missing(kind, path, found.value()), is_routine};
  if (!found.error().is(ErrorCode::denied) || is_routine) return std::nullopt;
  return PathAdvice{path, "no flag: if the host has it, it is outside what the policy grants", false, false};
}

}  // namespace entomb
