#include "sandbox/git/git_jobs.hpp"

#include <algorithm>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr const char* script =
#include "git_script.inc"
    ;

// Beneath a prefix, so that no source lands on the sandbox's own folders.
std::string inside(const std::string& host_path) { return host_path.empty() ? "" : "/source" + host_path; }

HelperJob git_job(const Request& parent, const HelperLimits& limits, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"bash", "-c", script, "git.sh"});
  return {{.argv = std::move(arguments),
           .limits = {.wall = limits.wall,
                      .memory = limits.memory,
                      .pids = limits.pids,
                      .output = mebibytes(16),
                      .grace = {},
                      .cores = limits.cores},
           .waive = parent.waive,
           .principal = parent.principal}};
}

void mount_source(HelperJob& job, const GitSource& source) {
  job.request.env = {{"COMMON", inside(source.common)}, {"OWN", inside(source.own)}, {"TREE", inside(source.tree)}};
  for (const std::string& folder : source.folders()) {
    job.attachments.push_back({.field = "repo", .from = folder, .to = inside(folder), .use = HostAccess::Use::repo});
  }
  // Alternates are usually named by absolute path, which the prefix breaks.
  std::vector<std::string> alternates;
  alternates.reserve(source.alternates.size());
  for (const std::string& alternate : source.alternates) alternates.push_back(inside(alternate));
  job.request.env["ALTERNATES"] = join(alternates, "\n");
}

void connect_to(HelperJob& job, const Request& parent, const GitRemote& remote) {
  Request& request = job.request;
  request.env = {{"URL", remote.url.text()}, {"ORIGIN", remote.url.origin()}, {"no_proxy", ""}, {"NO_PROXY", ""}};
  request.network = remote.network;
  request.limits.connections = fetch_connections;
  request.limits.traffic = parent.limits.traffic;
  const auto& [user, secret] = remote.credential;
  if (!secret.empty()) request.standard_input = Bytes{formatted("username={}\npassword={}\n", user, secret)};
}

void give_origin(HelperJob& job, const Request& parent, const GitOrigin& origin) {
  if (const auto* remote = std::get_if<GitRemote>(&origin)) return connect_to(job, parent, *remote);
  mount_source(job, std::get<GitSource>(origin));
}

std::string explain_failure(const JobResult& result, const Credential& credential) {
  const std::string said = credential.conceal_in(result.err.kept);
  const auto lines = split(said, '\n');
  const auto says = [&](const char* words) { return said.find(words) != std::string::npos; };
  if (result.hit("traffic")) return "it is larger than limits.traffic; raise that, or pass --depth 1";
  for (const char* limit : {"memory", "pids", "wall"}) {
    if (result.hit(limit))
      return formatted("git reached its own {0} limit; pass --depth 1, or raise max_git.{0} in a server's policy",
                       limit);
  }
  for (const NetworkUse& use : result.network) {
    if (use.reason.empty()) continue;
    return printable(credential.conceal_in(
        formatted("the fetch {} {}: {}{}", use.allowed ? "failed to reach" : "may not reach", use.target, use.reason,
                  use.unlisted_address ? "; name that address with --repo-address" : "")));
  }
  if (says("could not read Username"))
    return "the server wants a credential, or has no such repository; see --repo-credential";
  if (says("Authentication failed"))
    return "the server refused the credential; its file must hold only USER:SECRET, or a token";
  if (says("unadvertised object") || says("not our ref"))
    return "the server does not give out that commit by its id, or its ref has just moved; name a branch or a tag";
  if (lines.empty()) return formatted("git ended as {}", name_of(result.verdict));
  const bool full = says("No space left") || says("unable to write") || says("failed to write") ||
                    result.hit("workspace") || result.hit("files");
  return printable(lines.back().substr(0, 500)) +
         (full ? "; raise limits.workspace or limits.files, or take less history with --depth 1" : "");
}

}  // namespace

HelperJob resolve_job(const Request& parent, const HelperLimits& limits, const GitOrigin& origin) {
  HelperJob job = git_job(parent, limits, {"resolve", parent.repo->ref});
  std::ranges::copy(parent.repo->refs, std::back_inserter(job.request.argv));
  give_origin(job, parent, origin);
  return job;
}

HelperJob checkout_job(const Request& parent, const HelperLimits& limits, const GitOrigin& origin,
                       const GitAnswer& resolved) {
  const Repo& repo = *parent.repo;
  HelperJob job = git_job(parent, limits,
                          {"checkout", resolved.commit, resolved.wanted, resolved.branch,
                           repo.depth == 0 ? "" : std::to_string(repo.depth), repo.submodules ? "yes" : ""});
  std::ranges::copy(resolved.further, std::back_inserter(job.request.argv));
  give_origin(job, parent, origin);
  // The workspace's caps cover only what the job writes on top of an overlay.
  give_room(job, parent, std::max(parent.limits.workspace, repo.overlay ? limits.overlay_bytes : Size()),
            std::max(parent.limits.files, repo.overlay ? limits.overlay_files : 0));
  return job;
}

HelperJob diff_job(const Request& parent, const HelperLimits& limits, const std::string& commit,
                   std::shared_ptr<const SandboxFiles> base, std::shared_ptr<const SandboxFiles> changed) {
  std::vector<std::string> arguments{"diff", commit};
  const auto leave_out = [&](const std::string& target) {
    if (target != workspace_path && is_within(target, workspace_path))
      arguments.push_back(":(exclude,literal)" + target.substr(workspace_path.size() + 1));
  };
  for (const Mount& mount : parent.mounts) leave_out(target_of(mount));
  for (const Mount& mount : parent.overlays) leave_out(target_of(mount));
  for (const Cache& cache : parent.caches) leave_out(target_of(cache, parent));
  HelperJob job = git_job(parent, limits, std::move(arguments));
  give_room(job, parent, parent.limits.workspace, parent.limits.files);
  job.attachments = {
      {.field = "diff", .from = std::string(workspace_path), .to = "/base", .owner = std::move(base)},
      {.field = "diff", .from = std::string(workspace_path), .to = "/changed", .owner = std::move(changed)}};
  return job;
}

std::string identity_of(const GitOrigin& origin) {
  const auto* remote = std::get_if<GitRemote>(&origin);
  if (remote == nullptr) return digest_of(std::get<GitSource>(origin).common);
  return digest_of(formatted("{}\n{}\n{}\n{}", remote->url.text(), join(remote->network.allow, " "),
                             remote->credential.user, remote->credential.secret));
}

Result<GitAnswer> read_answer(const JobResult& result, const GitOrigin& origin) {
  if (result.error) return *result.error;
  const auto* remote = std::get_if<GitRemote>(&origin);
  if (!result.succeeded())
    return make_error(ErrorCode::repo_failed, "{}",
                      explain_failure(result, remote != nullptr ? remote->credential : Credential()));
  GitAnswer answer;
  for (const std::string& line : split(result.out.kept, '\n')) {
    const std::string word = line.substr(0, line.find(' '));
    const std::string rest = line.substr(std::min(word.size() + 1, line.size()));
    if (word == "commit") answer.commit = printable(rest);
    if (word == "wanted") answer.wanted = printable(rest);
    if (word == "branch") answer.branch = rest;
    if (word == "further") answer.further.push_back(rest);
    if (word == "tag") answer.tags += rest;
    if (word == "warning:") answer.warnings.push_back(printable(rest));
  }
  answer.tags = digest_of(answer.tags + join(answer.further, " "));
  return answer;
}

}  // namespace entomb
