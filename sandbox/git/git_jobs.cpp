#include "sandbox/git/git_jobs.hpp"

#include <algorithm>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "sandbox/helper/answer.hpp"
#include "sandbox/helper/helper_key.hpp"
#include "sandbox/helper/script_job.hpp"

namespace entomb {
namespace {

constexpr const char* git_script =
#include "git_script.inc"
    ;

// Beneath a prefix, so that no source lands on the sandbox's own folders.
std::string inside(const std::string& host_path) { return host_path.empty() ? "" : "/source" + host_path; }

HelperJob git_job(const Request& parent, const HelperLimits& limits, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "git.sh");
  return script_job(parent, limits, git_script, std::move(arguments));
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

Error git_error(std::string_view cause, std::string_view fix = {}) {
  return make_error(ErrorCode::repo_failed, "{}", cause).with_fix(fix);
}

// For a failure that the script has not explained.
Error explain_gits_words(const JobResult& result, const Credential& credential) {
  const std::string said = credential.conceal_in(result.err.kept);
  const auto says = [&](const char* words) { return said.find(words) != std::string::npos; };
  if (says("could not read Username"))
    return git_error("the server wants a credential, or has no such repository", "see --repo-credential");
  if (says("Authentication failed"))
    return git_error("the server refused the credential", "its file must hold only USER:SECRET, or a token");
  if (says("unadvertised object") || says("not our ref")) {
    return git_error("the server does not give out that commit by its id, or its ref has just moved",
                     "name a branch or a tag");
  }
  const auto lines = split(said, '\n');
  if (lines.empty()) return git_error(formatted("git ended as {}", name_of(result.verdict)));
  const bool is_full = says("No space left") || says("unable to write") || says("failed to write") ||
                       result.hit("workspace") || result.hit("files");
  return git_error(as_message(lines.back()),
                   is_full ? "raise limits.workspace or limits.files, or take less history with --depth 1" : "");
}

// A limit or the proxy comes first, since whatever the script then says is only a consequence.
Error explain_failure(const JobResult& result, const HelperAnswer& answer, const Credential& credential) {
  if (result.hit("disk")) return git_error("it is larger than limits.disk", "raise that, or pass --depth 1");
  if (result.hit("traffic")) return git_error("it is larger than limits.traffic", "raise that, or pass --depth 1");
  for (const char* limit : {"memory", "pids", "wall"}) {
    if (!result.hit(limit)) continue;
    return git_error(formatted("git reached its own {} limit", limit),
                     formatted("pass --depth 1, or raise max_git.{} in a server's policy", limit));
  }
  for (const NetworkUse& use : result.network) {
    if (use.reason.empty()) continue;
    const std::string cause =
        formatted("the fetch {} {}: {}", use.allowed ? "failed to reach" : "may not reach", use.target, use.reason);
    return git_error(printable(credential.conceal_in(cause)),
                     use.unlisted_address ? "name that address with --repo-address" : "");
  }
  if (const auto& error = answer.error()) return error->with_code(ErrorCode::repo_failed);
  return explain_gits_words(result, credential);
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
  job.request.user = "root";  // The job's files may have any owner and mode.
  job.request.waive.erase(Control::users);
  give_room(job, parent, parent.limits.workspace, parent.limits.files);
  job.attachments = {
      {.field = "diff", .from = std::string(workspace_path), .to = "/base", .owner = std::move(base)},
      {.field = "diff", .from = std::string(workspace_path), .to = "/changed", .owner = std::move(changed)}};
  return job;
}

std::string checkout_key(const Request& parent, const HelperLimits& limits, GitOrigin origin,
                         const GitAnswer& resolved) {
  // Only submodules are read from a work tree. Without them, all work trees of a repository give the same checkout.
  if (auto* source = std::get_if<GitSource>(&origin); source != nullptr && !parent.repo->submodules) {
    source->own = source->common;
    source->tree.clear();
  }
  HelperJob job = checkout_job(parent, limits, origin, resolved);
  // These say only for whom it runs, and where.
  job.request.principal.clear();
  job.request.limits.cores.clear();
  job.request.limits.cpus.reset();
  // Every job that gets this far has waived what the host lacks. Only a scratch folder can lack more.
  if (parent.scratch.empty()) job.request.waive.clear();
  return key_of(job, {resolved.tags});
}

Result<GitAnswer> read_answer(const JobResult& result, const GitOrigin& origin) {
  if (result.error) return *result.error;
  const auto* remote = std::get_if<GitRemote>(&origin);
  const Credential credential = remote != nullptr ? remote->credential : Credential();
  const HelperAnswer answer(result.out, credential);
  if (!result.succeeded()) return explain_failure(result, answer, credential);
  return GitAnswer{.commit = printable(answer.value("commit")),
                   .wanted = printable(answer.value("wanted")),
                   .branch = answer.value("branch"),
                   .tags = digest_of(join(answer.values("tag"), "\n")),
                   .further = answer.values("further"),
                   .warnings = answer.warnings()};
}

}  // namespace entomb
