#pragma once

#include "core/job/job_result.hpp"
#include "core/job/permit.hpp"
#include "sandbox/git/git_remote.hpp"
#include "sandbox/git/git_source.hpp"
#include "sandbox/supervisor/specs/helper_job.hpp"

namespace entomb {

constexpr uint64_t fetch_connections = 16;

using GitOrigin = std::variant<GitSource, GitRemote>;

// What a git job printed.
struct GitAnswer {
  std::string commit;
  std::string wanted;  // What to ask the source for: the commit, or the tag that a server offers in its place.
  std::string branch;  // "refs/heads/NAME", or empty.
  std::string tags;    // A digest of them all.
  std::vector<std::string> further;  // Refspecs.
  std::vector<std::string> warnings;
};

// Each helper takes its principal, its waivers, its room and its scratch folder from `parent`, the request that it
// works for, which must have a repo.
HelperJob resolve_job(const Request& parent, const HelperLimits& limits, const GitOrigin& origin);
HelperJob checkout_job(const Request& parent, const HelperLimits& limits, const GitOrigin& origin,
                       const GitAnswer& resolved);
HelperJob diff_job(const Request& parent, const HelperLimits& limits, const std::string& commit,
                   std::shared_ptr<const SandboxFiles> base, std::shared_ptr<const SandboxFiles> changed);

// Equal for two checkout jobs only if they make the same files, from the same repository and with the same rights.
// Principals share a checkout, so each must have resolved the ref with its own access.
std::string checkout_key(const Request& parent, const HelperLimits& limits, GitOrigin origin,
                         const GitAnswer& resolved);

Result<GitAnswer> read_answer(const JobResult& result, const GitOrigin& origin = {});

}  // namespace entomb
