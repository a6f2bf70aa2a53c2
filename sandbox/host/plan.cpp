#include "sandbox/host/plan.hpp"

#include "core/base/format.hpp"
#include "sandbox/host/inputs.hpp"

namespace entomb {
namespace {

Result<> send_command(const Request& request, PlanWriter& writer) {
  static const int64_t host_cores = ::sysconf(_SC_NPROCESSORS_ONLN);
  auto environment = request.env;
  environment.insert({{"PATH", "/usr/local/bin:/usr/bin:/bin"},
                      {"HOME", std::string(home_path)},
                      {"USER", "job"},
                      {"LANG", "C.UTF-8"},
                      {"TMPDIR", "/tmp"}});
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
                  .host_cores = limits.cores.empty() ? host_cores : static_cast<int64_t>(limits.cores.size()),
                  .argument_count = static_cast<uint32_t>(request.argv.size()),
                  .variable_count = static_cast<uint32_t>(environment.size()),
                  .string_bytes = static_cast<uint32_t>(strings.size())};
  for (const unsigned core : limits.cores) CPU_SET(core, &plan.cores);
  ENTOMB_TRY(writer.write({reinterpret_cast<const char*>(&plan), sizeof plan}));
  return writer.write(strings);
}

Result<> send_all(const Request& request, PlanWriter& writer, std::vector<std::string>& warnings) {
  ENTOMB_TRY(send_command(request, writer));
  for (uint32_t i = 0; i < request.inputs.size(); ++i) {
    const auto sent = InputSender(writer, i, warnings).send(request.inputs[i], request.exclude);
    if (sent) continue;
    return make_error(sent.error().code == "system" ? "input_failed" : sent.error().code, "inputs[{}]: {}", i,
                      sent.error().message);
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
  return size < size_t{32} << 10;
}

Result<std::vector<std::string>> send_plan(const Request& request, int socket) {
  PlanWriter writer(socket);
  std::vector<std::string> warnings;
  if (auto sent = send_all(request, writer, warnings); !sent && !writer.broken()) return sent.error();
  return warnings;
}

}  // namespace entomb
