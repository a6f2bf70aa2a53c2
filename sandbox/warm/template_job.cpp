#include "sandbox/warm/template_job.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/python_argv.hpp"
#include "core/text/text.hpp"
#include "sandbox/helper/answer.hpp"
#include "sandbox/helper/helper_key.hpp"

asm(".pushsection .rodata\n"
    "entomb_thaw_begin: .incbin \"" ENTOMB_THAW_FILE
    "\"\n"
    "entomb_thaw_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char entomb_thaw_begin[], entomb_thaw_end[];

namespace entomb {
namespace {

// The Python files of this folder, by path.
constexpr std::pair<std::string_view, std::string_view> freezer_files[] = {
#include "freezer_files.inc"
};

constexpr std::string_view tools_folder = "~/.entomb";

std::string_view thaw_code() { return {entomb_thaw_begin, entomb_thaw_end}; }

std::vector<std::string> interpreter_of(const Request& request) {
  const auto count = static_cast<ptrdiff_t>(count_interpreter_words(request.argv).value());
  return {request.argv.begin(), request.argv.begin() + count};
}

std::string modules_of(const Request& request) {
  const bool runs_module = request.argv[count_interpreter_words(request.argv).value()] == "-m";
  return join(request.warm.python, ",") + (runs_module ? ",runpy" : "");
}

// The others are a scratch folder, a checkout, caches and certificates.
bool template_gets(const SandboxSpec::Attachment& mount) {
  return mount.kind == wire::Mount::Kind::image || (mount.use == HostAccess::Use::mount && !mount.owner);
}

// Where the job has a cache or certificates. Imports that look there rule out a warm start. A checkout is different:
// it is in the workspace, which each start looks into.
std::vector<std::string> unseen_targets(const std::vector<SandboxSpec::Attachment>& attachments) {
  std::vector<std::string> targets;
  for (const SandboxSpec::Attachment& mount : attachments) {
    if (!template_gets(mount) && !mount.use && !mount.to.empty()) targets.push_back(mount.to);
  }
  return targets;
}

// In one order and one spelling, so that requests which differ only in those share a template.
std::vector<Mount> normalised_mounts(std::vector<Mount> mounts) {
  for (Mount& mount : mounts) mount.to = target_of(mount);
  std::ranges::sort(mounts, {}, &Mount::to);
  return mounts;
}

// The helper runs code of the principal's choice. Its `stack` and `cores` are the job's, which are within them already.
void lower_to_ceilings(Limits& limits, const Limits& ceilings) {
  limits.wall = std::min(limits.wall, ceilings.wall);
  limits.cpu = ceilings.cpu;
  limits.cpus = ceilings.cpus;
  limits.memory = std::min(limits.memory, ceilings.memory);
  limits.pids = std::min(limits.pids, ceilings.pids);
  limits.workspace = std::min(limits.workspace, ceilings.workspace);
  limits.files = std::min(limits.files, ceilings.files);
}

}  // namespace

bool can_thaw() { return !thaw_code().empty(); }

// It has the job's stack and cores, since libc reads the one as it starts, and numerical libraries count the other.
HelperJob template_job(const CommandSpec& command, const std::vector<SandboxSpec::Attachment>& attachments,
                       Size most_bytes, const std::optional<Limits>& ceilings) {
  const Request& request = *command.request;
  const Size room = std::min(most_bytes, gibibytes(1));
  Request helper{.argv = {request.argv[0], "-IB", job_path(tools_folder) + "/freezer", command.working_folder(),
                          modules_of(request)},
                 .env = command.environment(),
                 .mounts = normalised_mounts(request.mounts),
                 .overlays = normalised_mounts(request.overlays),
                 .limits = {.wall = std::chrono::minutes(1),
                            .memory = Size{2 * room.bytes},
                            .stack = request.limits.stack,
                            .workspace = room,
                            .files = 10'000,
                            .output = kibibytes(16),
                            .grace = {},
                            .cores = request.limits.cores,
                            .hard_stack = request.limits.hard_stack},
                 .waive = request.waive,
                 .principal = request.principal};
  if (ceilings) lower_to_ceilings(helper.limits, *ceilings);
  std::ranges::move(unseen_targets(attachments), std::back_inserter(helper.argv));
  helper.argv.emplace_back("--");
  std::ranges::move(interpreter_of(request), std::back_inserter(helper.argv));
  HelperJob job{.request = std::move(helper), .seal_home = true, .user = command.user};
  for (const SandboxSpec::Attachment& mount : attachments) {
    if (mount.kind == wire::Mount::Kind::image) job.attachments.emplace_back(mount).detached.reset();
  }
  return job;
}

// A path may come to mean another folder. The job has opened each of these with its own access.
std::string template_key(const HelperJob& job, const std::vector<SandboxSpec::Attachment>& attachments) {
  std::vector<std::string> sources;
  for (const SandboxSpec::Attachment& mount : attachments) {
    if (template_gets(mount)) sources.push_back(formatted("{} {}", mount.device, mount.inode));
  }
  return key_of(job, sources);
}

void add_freezer(HelperJob& job) {
  const auto add_input = [&](std::string_view path, std::string_view content) {
    job.request.inputs.push_back({Bytes{std::string(content)}, formatted("{}/{}", tools_folder, path)});
  };
  for (const auto& [path, text] : freezer_files) add_input(path, text);
  add_input("thaw", thaw_code());
}

Result<TemplateOutcome> read_template_outcome(const JobResult& helper) {
  // Even if it has succeeded, a module may have made do with less, as with fewer threads.
  for (const std::string& limit : helper.limits_hit) {
    if (limit != "output")
      return TemplateOutcome{formatted("the making of its template reached the {} limit", limit), true};
  }
  if (helper.succeeded()) {
    if (helper.out.bytes + helper.err.bytes == 0) return TemplateOutcome();
    return TemplateOutcome{"the modules print as they are imported", true};
  }
  if (helper.error) return TemplateOutcome{"its template could not start: " + helper.error->message};
  const HelperAnswer answer(helper.out);
  if (const auto& error = answer.error(); error && helper.verdict == Verdict::exited) {
    if (answer.value("outcome") == "refused") return error->with_code(ErrorCode::warm_failed).with_field("warm.python");
    if (answer.value("outcome") == "cold") return TemplateOutcome{error->message, true};
  }
  const auto lines = split(helper.err.kept, '\n');
  if (helper.verdict != Verdict::exited || lines.empty())
    return TemplateOutcome{formatted("its template ended as {}", name_of(helper.verdict))};
  return TemplateOutcome{as_message(lines.back())};
}

// A job that brought its own interpreter might keep the fd, and could reopen it for writing if its mount allowed that.
Result<Fd> open_dump(const SandboxFiles& helpers_files) {
  Fd dump;
  ENTOMB_TRY(helpers_files.as_owner([&]() -> Result<> {
    ENTOMB_LET(dump, open_at(helpers_files.home.get(), "dump", O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    return success();
  }));
  struct stat status{};
  struct statvfs mount{};
  const bool is_known = ::fstat(dump.get(), &status) == 0 && ::fstatvfs(dump.get(), &mount) == 0;
  if (is_known && S_ISREG(status.st_mode) && (mount.f_flag & ST_RDONLY) != 0) return dump;
  return make_error(ErrorCode::system, "its template is no read-only file");
}

std::string_view describe(wire::ColdStart reason) {
  switch (reason) {
    case wire::ColdStart::untraceable:
      return "this host does not let a job use ptrace";
    case wire::ColdStart::other_program:
      return "the job has an interpreter of its own";
    case wire::ColdStart::files_changed:
      return "its template's files have changed";
    case wire::ColdStart::changes_imports:
      return "the job may change a variable or a module before an import, too late for a loaded library";
    case wire::ColdStart::shadowed:
      return "one of the job's own files could take the place of a loaded module, or change an import";
    case wire::ColdStart::none:
    case wire::ColdStart::failed:
      break;
  }
  return "the kernel would not restore its template";
}

std::string cold_start_warning(std::string_view reason) { return formatted("it started cold: {}", reason); }

}  // namespace entomb
