#include "cli/commands.hpp"
#include "cli/doctor/host_checks.hpp"
#include "cli/doctor/job_checks.hpp"
#include "cli/doctor/remedies.hpp"
#include "cli/table.hpp"

namespace entomb::cli {
namespace {

// No job ran. Finds all that is to blame, which the checks that take a job must then wait for.
void diagnose(Findings& findings, const Error& refusal) {
  check_sandbox_parts(findings, refusal);
  std::vector<std::string> parts{"io_uring", "file_descriptors", "system_calls", "proc", "seccomp"};
  for (const NamespaceKind& kind : namespace_kinds) parts.emplace_back(kind.check);
  const auto lacking = findings.lacking(parts);
  if (lacking.empty()) findings.missing("default_job", Lack::from(refusal));
  findings.close(lacking.empty() ? std::vector<std::string>{"default_job"} : lacking);
}

}  // namespace

Result<int> doctor_command(const Arguments& arguments) {
  Findings findings;
  check_kernel(findings);
  check_cgroups(findings);
  const auto loop = check_io_uring(findings);
  if (const auto ran = loop ? check_with_jobs(findings, *loop) : Error(); !ran) diagnose(findings, ran.error());
  ENTOMB_TRY(print(arguments.has("--json") ? json_line(findings.as_json()) : findings.as_text()));
  return findings.healthy() ? 0 : 1;
}

}  // namespace entomb::cli
