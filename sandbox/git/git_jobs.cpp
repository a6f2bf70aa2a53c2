#include "sandbox/git/git_jobs.hpp"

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

HelperJob git_job(const Request& parent, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"bash", "-c", script, "git.sh"});
  return {{.argv = std::move(arguments), .limits = {.output = mebibytes(16), .grace = {}}, .waive = parent.waive}};
}

void give_room(HelperJob& job, const Request& parent) {
  Limits& limits = job.request.limits;
  job.request.scratch = parent.scratch;
  limits.workspace = parent.limits.workspace;
  limits.files = parent.limits.files;
  if (parent.scratch.empty()) limits.memory.bytes += limits.workspace.bytes;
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

}  // namespace

HelperJob resolve_job(const Request& parent, const Repo& repo, const GitSource& source) {
  HelperJob job = git_job(parent, {"resolve", repo.ref});
  mount_source(job, source);
  return job;
}

HelperJob checkout_job(const Request& parent, const Repo& repo, const GitSource& source, const GitAnswer& resolved) {
  HelperJob job = git_job(parent, {"checkout", resolved.commit, resolved.branch,
                                   repo.depth == 0 ? "" : std::to_string(repo.depth), repo.submodules ? "yes" : ""});
  mount_source(job, source);
  give_room(job, parent);
  // The workspace's caps cover only what the job writes on top of an overlay.
  if (repo.overlay) job.request.limits.files = std::max(parent.limits.files, Limits().files);
  if (repo.overlay && parent.limits.workspace < Limits().workspace) job.request.limits.workspace = Limits().workspace;
  return job;
}

HelperJob diff_job(const Request& parent, const std::string& commit, std::shared_ptr<const Remains> base,
                   std::shared_ptr<const Remains> changed) {
  std::vector<std::string> arguments{"diff", commit};
  for (const auto* mounts : {&parent.mounts, &parent.overlays}) {
    for (const Mount& mount : *mounts) {
      const std::string target = target_of(mount);
      if (target != workspace_path && is_within(target, workspace_path)) {
        arguments.push_back(":(exclude,literal)" + target.substr(workspace_path.size() + 1));
      }
    }
  }
  HelperJob job = git_job(parent, std::move(arguments));
  give_room(job, parent);
  job.attachments = {
      {.field = "diff", .from = std::string(workspace_path), .to = "/base", .remains = std::move(base)},
      {.field = "diff", .from = std::string(workspace_path), .to = "/changed", .remains = std::move(changed)}};
  return job;
}

Result<GitAnswer> read_answer(const JobResult& result) {
  if (result.error) return *result.error;
  if (!result.succeeded()) {
    const auto lines = split(result.err.kept, '\n');
    std::string cause =
        lines.empty() ? formatted("git ended as {}", name_of(result.verdict)) : printable(lines.back().substr(0, 500));
    if (result.err.kept.find("No space left") != std::string::npos ||
        result.err.kept.find("unable to write") != std::string::npos) {
      cause += "; raise limits.workspace or limits.files, or take less history with --depth 1";
    }
    return Error{"repo_failed", cause};
  }
  GitAnswer answer;
  for (const std::string& line : split(result.out.kept, '\n')) {
    const std::string word = line.substr(0, line.find(' '));
    const std::string rest = line.substr(std::min(word.size() + 1, line.size()));
    if (word == "commit") answer.commit = printable(rest);
    if (word == "branch") answer.branch = rest;
    if (word == "tag") answer.tags += rest;
    if (word == "warning:") answer.warnings.push_back(printable(rest));
  }
  answer.tags = digest_of(answer.tags);
  return answer;
}

}  // namespace entomb
