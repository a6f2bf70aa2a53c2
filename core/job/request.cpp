#include "core/job/request.hpp"

#include <algorithm>
#include <filesystem>

#include "core/base/files.hpp"
#include "core/job/request_fields.hpp"
#include "core/text/text.hpp"

namespace entomb {

constexpr std::string_view file_scheme = "file://";

bool Request::discards(std::string_view stream) const { return std::ranges::count(discard, stream) > 0; }

bool Request::has_artifacts() const {
  return diff || !collect.empty() || !stdout_artifact.empty() || (partner && partner->has_artifacts());
}

// As git has it: a scheme, or a colon before any slash.
bool is_remote(std::string_view repository_url) {
  return !repository_url.starts_with(file_scheme) && repository_url.find(':') < repository_url.find('/');
}

std::string without_file_scheme(std::string_view repository_url) {
  if (!repository_url.starts_with(file_scheme)) return std::string(repository_url);
  std::string_view rest = repository_url.substr(file_scheme.size());
  if (constexpr std::string_view host = "localhost"; is_within(rest, host)) rest.remove_prefix(host.size());
  return percent_decoded(rest);
}

void resolve_paths(Request& request) {
  visit_host_paths(request, [](HostAccess::Use use, std::string& path) {
    path = absolute_path(use == HostAccess::Use::repo ? without_file_scheme(path) : path);
  });
}

std::string job_path(std::string_view path) {
  if (path.empty()) return std::string(workspace_path);  // Nearly every request's cwd.
  const std::filesystem::path whole = is_within(path, "~") ? std::filesystem::path(home_path).concat(path.substr(1))
                                                           : std::filesystem::path(workspace_path) / path;
  std::string normal = whole.lexically_normal();
  while (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

std::string target_of(const Input& input) {
  const auto* host = std::get_if<HostPath>(&input.source);
  const auto* stored = std::get_if<StoredFile>(&input.source);
  if (input.to || (host == nullptr && stored == nullptr)) return job_path(input.to.value_or(""));
  // "." and ".." have no name of their own, so they fill the workspace.
  std::string_view name = host != nullptr ? host->path : stored->artifact;
  name = name.substr(0, name.find_last_not_of('/') + 1);
  name.remove_prefix(name.rfind('/') + 1);
  return job_path(name == ".." ? "." : "./" + std::string(name));
}

std::string target_of(const Mount& mount) { return job_path(mount.to.value_or(absolute_path(mount.from))); }

std::string target_of(const Cache& cache, const Request& request) {
  const bool is_roots = request.is_root() && !request.image.empty() && is_within(cache.to, "~");
  return job_path(is_roots ? "/root" + cache.to.substr(1) : cache.to);
}

bool is_sandboxs_own(std::string_view target) {
  return target == "/" || target == "/home" || is_within(target, "/proc") ||
         (is_within(target, "/dev") && !target.starts_with("/dev/shm/"));
}

}  // namespace entomb
