#include "sandbox/warm/template_job.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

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
constexpr int status_of_refusal = 3;

std::string_view thaw_code() { return {entomb_thaw_begin, entomb_thaw_end}; }

// The number of words in argv that are the interpreter and its options. The error says why it cannot start warm.
Result<size_t, std::string> count_interpreter_words(const std::vector<std::string>& argv) {
  if (!argv[0].substr(argv[0].rfind('/') + 1).starts_with("python")) return quote(argv[0]) + " is not python";
  for (size_t i = 1; i < argv.size(); ++i) {
    const std::string& word = argv[i];
    const bool has_next = i + 1 < argv.size();
    if (word.empty()) break;
    if (!word.starts_with('-') || ((word == "-c" || word == "-m") && has_next)) return i;
    if (word == "-W" || word == "-X") {
      ++i;
    } else if (word == "-") {
      break;
    } else if (!word.starts_with("-W") && !word.starts_with("-X") &&
               word.find_first_not_of("bBOPqRsu", 1) != std::string::npos) {
      return formatted("the option {} rules out a warm start", quote(word));
    }
  }
  return std::string("its argv has no FILE, -c or -m");
}

std::vector<std::string> interpreter_of(const Request& request) {
  const auto count = static_cast<ptrdiff_t>(count_interpreter_words(request.argv).value());
  return {request.argv.begin(), request.argv.begin() + count};
}

std::string modules_of(const Request& request) {
  const bool runs_module = request.argv[count_interpreter_words(request.argv).value()] == "-m";
  return join(request.warm.python, ",") + (runs_module ? ",runpy" : "");
}

}  // namespace

std::string why_request_is_cold(const Request& request) {
  if (thaw_code().empty()) return "a warm start needs an x86-64 processor";
  if (!request.discard.empty()) return "its template's streams are pipes, so it cannot discard one";
  if (request.terminal) return "its template's streams are pipes, so it cannot have a terminal";
  if (request.explain) return "explain must see every import";
  const auto words = count_interpreter_words(request.argv);
  return words ? "" : words.error();
}

// libc reads the size of the stack as it starts, and numerical libraries count the cores.
std::string template_key(const CommandSpec& command, const std::vector<SandboxSpec::Attachment>& attachments) {
  const Request& request = *command.request;
  std::string key;
  const auto add = [&](std::string_view text) { key.append(text).push_back('\0'); };
  add(request.principal);
  add(request.user);
  add(command.working_folder());
  add(modules_of(request));
  add(formatted("{} {}", request.limits.stack.bytes, request.waive.size()));
  for (const unsigned core : request.limits.cores) key += formatted("{},", core);
  for (const std::string& word : interpreter_of(request)) add("word " + word);
  for (const auto& [name, value] : command.environment()) add(formatted("variable {}={}", name, value));
  for (const SandboxSpec::Attachment& mount : attachments) {
    // The others are a scratch folder, a workspace, caches and certificates, which the template does not get.
    if (mount.kind == wire::Mount::Kind::image || (mount.use == HostAccess::Use::mount && !mount.owner))
      add(formatted("mount {} {} {} {}", mount.from, mount.device, mount.inode, mount.to));
  }
  return digest_of(key);
}

HelperJob template_job(const CommandSpec& command, const std::vector<SandboxSpec::Attachment>& attachments,
                       Size most_bytes) {
  const Request& request = *command.request;
  const Size room = std::min(most_bytes, gibibytes(1));
  Request helper{.argv = {request.argv[0], "-IB", job_path(tools_folder) + "/freezer", command.working_folder(),
                          modules_of(request)},
                 .env = command.environment(),
                 .mounts = request.mounts,
                 .overlays = request.overlays,
                 .limits = {.wall = std::chrono::minutes(1),
                            .memory = Size{2 * room.bytes},
                            .stack = request.limits.stack,
                            .workspace = room,
                            .files = 10'000,
                            .output = kibibytes(16),
                            .grace = {},
                            .cores = request.limits.cores},
                 .waive = request.waive,
                 .principal = request.principal,
                 .user = request.user};
  std::ranges::move(interpreter_of(request), std::back_inserter(helper.argv));
  const auto add_input = [&](std::string path, std::string_view content) {
    helper.inputs.push_back({Bytes{std::string(content)}, std::move(path)});
  };
  for (const auto& [path, text] : freezer_files) add_input(formatted("{}/{}", tools_folder, path), text);
  add_input(formatted("{}/thaw", tools_folder), thaw_code());
  HelperJob job{.request = std::move(helper), .seal_home = true};
  for (const SandboxSpec::Attachment& mount : attachments) {
    if (mount.kind == wire::Mount::Kind::image)
      job.attachments = {{mount.field, mount.from, "/", mount.kind, mount.use}};
  }
  return job;
}

Result<std::string> read_template_outcome(const JobResult& helper) {
  if (helper.succeeded()) return std::string();
  const auto refuse = [](std::string_view problem) {
    return make_error(ErrorCode::warm_failed, "{}", problem).with_field("warm.python");
  };
  if (helper.hit("wall") || helper.hit("memory"))
    return refuse(formatted("importing the modules reached the template's own {} limit", helper.limits_hit.front()));
  if (helper.hit("workspace")) return std::string("its template would be too large to keep");
  if (helper.error) return "its template could not start: " + helper.error->message;
  const auto lines = split(helper.err.kept, '\n');
  if (helper.verdict != Verdict::exited || lines.empty())
    return formatted("its template ended as {}", name_of(helper.verdict));
  const std::string said = printable(lines.back().substr(0, 500));
  if (helper.exit_code == status_of_refusal) return refuse(said);
  return said;
}

// A job that brought its own interpreter might keep the fd, and could reopen it for writing if its mount allowed that.
Result<Fd> open_image(const SandboxFiles& helpers_files) {
  ENTOMB_LET(Fd image, open_at(helpers_files.home.get(), "image", O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  struct statvfs mount{};
  const bool is_known = ::fstat(image.get(), &status) == 0 && ::fstatvfs(image.get(), &mount) == 0;
  if (is_known && S_ISREG(status.st_mode) && (mount.f_flag & ST_RDONLY) != 0) return image;
  return make_error(ErrorCode::system, "its template is no read-only file");
}

std::string_view describe(wire::ColdStart reason) {
  switch (reason) {
    case wire::ColdStart::untraceable:
      return "this host does not let a job use ptrace";
    case wire::ColdStart::other_program:
      return "the job has an interpreter of its own";
    case wire::ColdStart::files_changed:
      return "its template's files have changed, and the next job gets a new template";
    case wire::ColdStart::shadowed:
      return "one of the job's own files could take the place of a loaded module";
    case wire::ColdStart::none:
    case wire::ColdStart::failed:
      break;
  }
  return "the kernel would not restore its template";
}

std::string cold_start_warning(std::string_view reason) { return formatted("it started cold: {}", reason); }

}  // namespace entomb
