#include "sandbox/supervisor/specs/given_files.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/wire/given.hpp"

namespace entomb {
namespace {

void add_listed(std::string& list, char type, std::string_view rest) {
  list.append(1, type).append(rest).append(1, '\0');
}

// Init makes the folders that lead to each too. No mount beside a cache may be reached through a link.
std::string list_mount_points(const std::string& prefix, const std::vector<SandboxSpec::Attachment>& attachments) {
  std::string list;
  for (const SandboxSpec::Attachment& mount : attachments) {
    if (!mount.to.starts_with(prefix)) continue;
    std::string_view path = std::string_view(mount.to).substr(prefix.size());
    add_listed(list, mount.folder ? 'd' : 'f', path);
    if (!mount.folder) add_listed(list, 'm', path);
    while (path.find('/') != std::string_view::npos) {
      path = path.substr(0, path.rfind('/'));
      add_listed(list, 'd', path);
    }
  }
  return list;
}

// `entry` is from the log, without its mount's number. It may be torn.
void add_logged(std::string& list, std::string_view entry) {
  if (entry.empty()) return;
  const char type = entry.front();
  std::string_view path = entry.substr(1);
  if (type != 'd') {
    add_listed(list, 't', path);
    constexpr int fields_before_path = 3;
    for (int i = 0; i < fields_before_path; ++i) path.remove_prefix(path.find('/') + 1);
  }
  add_listed(list, type, path);
}

}  // namespace

Result<GivenFiles> GivenFiles::watch(const Request& request, const SandboxSpec& spec) {
  const std::vector<SandboxSpec::Attachment>& attachments = spec.attachments;
  GivenFiles given;
  given.home_ = spec.home;
  given.are_verbs_ = !request.verb.empty();
  given.log_.reset(::memfd_create("given", MFD_CLOEXEC));
  // Several puts can run at once.
  if (!given.log_ || ::fcntl(given.log(), F_SETFL, O_APPEND) < 0) return os_error("cannot make a log of its inputs");
  for (size_t i = 0; i < attachments.size(); ++i) {
    if (attachments[i].writable_cache.empty()) continue;
    const std::string prefix = attachments[i].to + "/";
    given.caches_.push_back({i, attachments[i].writable_cache, prefix, list_mount_points(prefix, attachments)});
  }
  return given;
}

// The file could take the place of a program that the verb runs, which could then write the cache.
Result<> GivenFiles::check_input(std::string path) const {
  if (!home_.empty() && is_within(path, home_path)) path.replace(0, home_path.size(), home_);
  for (const Watched& cache : caches_) {
    if (are_verbs_ && path.starts_with(cache.prefix))
      return make_error(ErrorCode::denied, "{} lies in the verb's cache {}", quote(path), quote(cache.name));
  }
  return success();
}

Result<> GivenFiles::check_put(const std::vector<FilePiece>& pieces) const {
  for (const FilePiece& piece : pieces) ENTOMB_TRY(check_input(job_path(piece.path)));
  return success();
}

Result<std::string> GivenFiles::list_for(size_t mount) const {
  const auto cache = std::ranges::find(caches_, mount, &Watched::mount);
  require(cache != caches_.end(), "a list for a mount that is no writable cache");
  if (::lseek(log(), 0, SEEK_END) > static_cast<off_t>(wire::longest_given_log)) {
    return make_error(ErrorCode::too_large, "too many inputs lie in the job's caches")
        .with_fix("leave them out with --exclude");
  }
  ::lseek(log(), sizeof(wire::CacheDevices), SEEK_SET);
  ENTOMB_LET(const std::string logged, read_all(log(), "the log of its inputs", wire::longest_given_log));
  std::string list = cache->mount_points;
  const std::string number = formatted("{} ", mount);
  for (std::string_view rest = logged; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find('\0'));
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
    if (entry.starts_with(number)) add_logged(list, entry.substr(number.size()));
  }
  return list;
}

}  // namespace entomb
