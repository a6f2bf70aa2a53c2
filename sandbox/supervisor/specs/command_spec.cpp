#include "sandbox/supervisor/specs/command_spec.hpp"

#include "core/base/format.hpp"
#include "sandbox/supervisor/specs/inputs.hpp"
#include "sandbox/supervisor/specs/proxy_settings.hpp"

namespace entomb {
namespace {

int64_t most_cores(const Limits& limits) {
  if (!limits.cores.empty()) return static_cast<int64_t>(limits.cores.size());
  static const int64_t online = ::sysconf(_SC_NPROCESSORS_ONLN);
  return online;
}

Result<> send_command(const Request& request, bool keep_files, RunnerWriter& writer) {
  auto environment = request.env;
  environment.insert({{"PATH", "/usr/local/bin:/usr/bin:/bin"},
                      {"HOME", std::string(home_path)},
                      {"USER", "job"},
                      {"LANG", "C.UTF-8"},
                      {"TMPDIR", "/tmp"}});
  if (!request.network.allow.empty()) add_proxy_variables(request.network, environment);
  std::string strings;
  const auto add = [&](std::string_view text) { strings.append(text).push_back('\0'); };
  add(job_path(request.cwd));
  add(environment["PATH"]);
  for (const std::string& argument : request.argv) add(argument);
  for (const auto& [name, value] : environment) add(formatted("{}={}", name, value));

  const Limits& limits = request.limits;
  wire::Plan plan{.memory = limits.memory.bytes,
                  .pids = limits.pids,
                  .stack = limits.stack.bytes,
                  .cpu_ns = limits.cpu.value_or(Duration()).count(),
                  .wall_ns = limits.wall.count(),
                  .grace_ns = limits.grace.count(),
                  .host_cores = limits.cpu ? most_cores(limits) : 1,
                  .keep_files = keep_files,
                  .argument_count = static_cast<uint32_t>(request.argv.size()),
                  .variable_count = static_cast<uint32_t>(environment.size()),
                  .string_bytes = static_cast<uint32_t>(strings.size())};
  for (const unsigned core : limits.cores) CPU_SET(core, &plan.cores);
  ENTOMB_TRY(writer.write({reinterpret_cast<const char*>(&plan), sizeof plan}));
  return writer.write(strings);
}

bool copies_checkout(const Request& request) { return request.repo && !request.repo->overlay; }

Result<> send_files(const Request& request, const FileAccess& file_access, RunnerWriter& writer,
                    std::vector<std::string>& warnings) {
  const auto count = static_cast<uint32_t>(request.inputs.size());
  if (copies_checkout(request)) {
    ENTOMB_TRY(in_field(
        "repo", ErrorCode::repo_failed,
        InputSender(writer, file_access, count, warnings).send_contents(file_access.checkout->workspace.get())));
  }
  for (uint32_t i = 0; i < count; ++i) {
    auto sent = InputSender(writer, file_access, i, warnings).send(request.inputs[i], request.exclude);
    if (!sent && sent.error().is(ErrorCode::not_found))
      sent = sent.error().with_code(ErrorCode::input_failed);  // That code is the program's.
    ENTOMB_TRY(in_field(input_field(request, i), ErrorCode::input_failed, std::move(sent)));
  }
  ENTOMB_TRY(writer.write(wire::Entry{.kind = wire::Entry::Kind::go}));
  return writer.flush();
}

}  // namespace

bool plan_is_small(const Request& request) {
  size_t size = request.cwd.size();
  for (const std::string& argument : request.argv) size += argument.size() + 1;
  for (const auto& [name, value] : request.env) size += 2 * (name.size() + value.size() + 2);
  for (const Input& input : request.inputs) {
    const auto* bytes = std::get_if<Bytes>(&input.source);
    if (bytes == nullptr) return false;
    size += bytes->data.size() + input.to.value_or("").size() * (sizeof(wire::Entry) + 1);
  }
  return size < size_t{32} << 10 && !copies_checkout(request);
}

Result<std::vector<std::string>> send_plan(const Request& request, const FileAccess& file_access, bool keep_files,
                                           int socket) {
  RunnerWriter writer(socket);
  std::vector<std::string> warnings;
  auto sent = send_command(request, keep_files, writer);
  if (sent) sent = send_files(request, file_access, writer, warnings);
  if (!sent && !writer.broken()) return sent.error();
  return warnings;
}

std::string input_field(const Request& request, uint32_t index) {
  return index < request.inputs.size() ? formatted("inputs[{}]", index) : "repo";
}

}  // namespace entomb
