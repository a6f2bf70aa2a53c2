#include "sandbox/supervisor/specs/command_spec.hpp"

#include <algorithm>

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

Result<> send_command(const CommandSpec& command, const StdinSource& input, RunnerWriter& writer) {
  const Request& request = *command.request;
  auto environment = command.environment();
  std::string strings;
  const auto add = [&](std::string_view text) { strings.append(text).push_back('\0'); };
  add(command.working_folder());
  add(environment["PATH"]);
  add(!command.user ? "" : request.user.empty() ? command.user->name : request.user);
  for (const std::string& argument : command.argv()) add(argument);
  for (const auto& [name, value] : environment) add(formatted("{}={}", name, value));

  const Limits& limits = request.limits;
  // An open sandbox's CPU limit is for each of its commands.
  const bool limits_cpu = limits.cpu && command.action == CommandSpec::Action::execute;
  const uint64_t spare_runners = command.action == CommandSpec::Action::open ? 1 : 0;
  constexpr uint64_t most_pids = 1 << 22;  // The kernel takes no higher limit.
  const TerminalSize terminal = request.terminal.value_or(TerminalSize{0, 0});
  wire::CommandSpec spec{.action = command.action,
                         .standard_input = command.is_streamed ? wire::Stdin::pipe : input.kind(),
                         .keep_files = command.keep_files,
                         .seal_home = command.seal_home,
                         .keep_layers = command.keep_layers,
                         .saves_image = !request.save.empty(),
                         .notes_given = command.given_files != nullptr,
                         .stdout_to_null = command.stdout_to_null,
                         .stderr_to_null = command.stderr_to_null,
                         .is_warm = command.warm_dump != nullptr,
                         .has_partner = command.partner_ends != nullptr,
                         .brings_program = command.program != nullptr,
                         .adds_home = !environment.contains("HOME"),
                         .adds_user = !environment.contains("USER"),
                         .terminal_rows = static_cast<uint16_t>(terminal.rows),
                         .terminal_columns = static_cast<uint16_t>(terminal.columns),
                         .confined = command.confined,
                         .outlives_oom_kill = command.outlives_oom_kill(),
                         .memory = std::min(limits.memory.get(), command.most_memory).bytes,
                         .pids = std::min(limits.pids + spare_runners, most_pids),
                         .workspace = {limits.workspace.bytes, limits.files},
                         .stack = limits.stack.bytes,
                         .hard_stack = limits.stack_ceiling().value_or(Size()).bytes,
                         .stdin_bytes = input.file_size(),
                         .cpu_ns = limits_cpu ? limits.cpu->count() : 0,
                         .wall_ns = limits.wall.count(),
                         .grace_ns = limits.grace.count(),
                         .host_cores = limits_cpu ? most_cores(limits) : 1,
                         .piece_count = command.pieces ? command.pieces->size() : 0,
                         // A sparse file can be far larger than the workspace.
                         .most_bytes = std::max({limits.workspace, limits.disk, limits.artifacts}).bytes,
                         .most_files = std::max(limits.files, limits.artifact_files),
                         .argument_count = static_cast<uint32_t>(command.argv().size()),
                         .variable_count = static_cast<uint32_t>(environment.size()),
                         .string_bytes = static_cast<uint32_t>(strings.size())};
  for (const unsigned core : limits.cores) CPU_SET(core, &spec.cores);
  ENTOMB_TRY(writer.write_message(spec));
  ENTOMB_TRY(writer.write(strings));
  return in_field("stdin", ErrorCode::input_failed, input.send_file(writer));
}

Result<> send_pieces(const std::vector<FilePiece>& pieces, RunnerWriter& writer) {
  for (const FilePiece& piece : pieces) {
    const std::string path = job_path(piece.path);
    ENTOMB_TRY(writer.write_message(wire::Piece{static_cast<wire::Piece::Kind>(piece.kind),
                                                static_cast<uint32_t>(piece.mode), path.size(), piece.offset,
                                                piece.kind == FilePiece::Kind::folder ? 0 : piece.bytes.size()}));
    ENTOMB_TRY(writer.write(path));
    if (piece.kind != FilePiece::Kind::folder) ENTOMB_TRY(writer.write(piece.bytes));
  }
  return success();
}

Result<> send_files(const CommandSpec& command, const FileAccess& file_access, RunnerWriter& writer,
                    std::vector<std::string>& warnings) {
  const Request& request = *command.request;
  const auto sender = [&](uint32_t index) {
    return InputSender(writer, file_access, index, warnings, command.given_files.get());
  };
  const auto count = static_cast<uint32_t>(request.inputs.size());
  if (command.copies_checkout) {
    ENTOMB_TRY(
        in_field("repo", ErrorCode::repo_failed, sender(count).send_contents(file_access.checkout->workspace.get())));
  }
  for (uint32_t i = 0; i < count; ++i) {
    auto sent = sender(i).send(request.inputs[i], request.exclude);
    if (!sent && sent.error().is(ErrorCode::not_found))
      sent = sent.error().with_code(ErrorCode::input_failed);  // That code is the program's.
    ENTOMB_TRY(in_field(input_field(request, i), ErrorCode::input_failed, std::move(sent)));
  }
  return writer.write(wire::Entry{.kind = wire::Entry::Kind::go});
}

}  // namespace

const std::vector<std::string>& CommandSpec::argv() const {
  return request->argv.empty() && action == Action::execute && defaults ? defaults->argv : request->argv;
}

std::map<std::string, std::string> CommandSpec::environment() const {
  auto environment = request->env;
  if (request->network.is_wanted()) add_network_variables(request->network, environment);
  if (request->terminal) environment.emplace("TERM", "xterm-256color");
  if (defaults) environment.insert(defaults->env.begin(), defaults->env.end());
  environment.insert({{"PATH", std::string(default_search_path)}, {"LANG", "C.UTF-8"}, {"TMPDIR", "/tmp"}});
  if (!user) environment.emplace("USER", "job");
  if (!user || !user->takes_home_from_account) environment.emplace("HOME", home_path);
  return environment;
}

bool CommandSpec::outlives_oom_kill() const {
  return action == Action::execute && request->limits.on_memory_limit == OnMemoryLimit::kill_process;
}

std::string CommandSpec::working_folder() const {
  return job_path(request->cwd.empty() && defaults ? defaults->cwd : request->cwd);
}

bool CommandSpec::is_small() const {
  size_t size = request->cwd.size();
  for (const std::string& argument : argv()) size += argument.size() + 1;
  for (const auto& [name, value] : request->env) size += 2 * (name.size() + value.size() + 2);
  if (defaults) {
    size += defaults->cwd.size();
    for (const auto& [name, value] : defaults->env) size += 2 * (name.size() + value.size() + 2);
  }
  for (const Input& input : request->inputs) {
    const auto* bytes = std::get_if<Bytes>(&input.source);
    if (bytes == nullptr) return false;
    size += bytes->data.size() + input.to.value_or("").size() * (sizeof(wire::Entry) + 1);
  }
  for (size_t i = 0; pieces && i < pieces->size(); ++i)
    size += sizeof(wire::Piece) + workspace_path.size() + (*pieces)[i].path.size() + (*pieces)[i].bytes.size();
  if (request->standard_input) {
    const auto* bytes = std::get_if<Bytes>(&*request->standard_input);
    if (bytes == nullptr) return false;
    size += bytes->data.size();
  }
  return size < size_t{32} << 10 && !copies_checkout && !own_stdin.file;
}

Result<CommandSpec::Sent> CommandSpec::send(const FileAccess& file_access, int socket) const {
  Sent sent;
  ENTOMB_LET(StdinSource input, is_streamed
                                    ? StdinSource()
                                    : in_field("stdin", ErrorCode::input_failed,
                                               StdinSource::open(*request, own_stdin, file_access, most_stdin_bytes)));
  if (input.was_too_large())
    sent.warnings.push_back(
        formatted("stdin is a pipe, not a file, because it is larger than {}", to_string(most_stdin_bytes)));
  sent.standard_input = input.take_stream();
  std::vector<int> passed;
  if (given_files) passed.push_back(given_files->log());
  if (partner_ends)
    passed.insert(passed.end(), {partner_ends->in.get(), partner_ends->out.get(), partner_ends->gate.get()});
  if (warm_dump) passed.push_back(warm_dump->get());
  if (program) passed.push_back(program->get());
  RunnerWriter writer(socket, std::move(passed));
  const auto send_all = [&]() -> Result<> {
    ENTOMB_TRY(send_command(*this, input, writer));
    ENTOMB_TRY(send_files(*this, file_access, writer, sent.warnings));
    if (pieces) ENTOMB_TRY(send_pieces(*pieces, writer));
    return writer.flush();
  };
  if (const auto outcome = send_all(); !outcome && !writer.broken()) return outcome.error();
  return sent;
}

std::string input_field(const Request& request, uint32_t index) {
  return index < request.inputs.size() ? formatted("inputs[{}]", index) : "repo";
}

}  // namespace entomb
