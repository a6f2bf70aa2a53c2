// entomb build.

#include "cli/commands.hpp"
#include "cli/environment.hpp"
#include "cli/job/console.hpp"
#include "cli/job/executor.hpp"
#include "cli/job/job_flags.hpp"
#include "cli/job/verdict_text.hpp"
#include "cli/option_flags.hpp"
#include "cli/path_checks.hpp"
#include "cli/server/client.hpp"
#include "cli/server/image_work.hpp"
#include "cli/table.hpp"
#include "core/dockerfile/syntax.hpp"
#include "core/job/request_json.hpp"
#include "core/text/terminal_filter.hpp"
#include "core/text/text.hpp"
#include "ring/build/build_host.hpp"
#include "ring/build/build_json.hpp"
#include "ring/loop/signals.hpp"

namespace entomb::cli {
namespace {

// As in Docker: id=ID with src=FILE or env=VARIABLE. With neither, the variable of that name.
Result<> add_secret(const std::string& text, BuildRequest& build) {
  std::map<std::string, std::string> parts;
  for (const std::string& part : split(text, ',')) {
    const size_t equals = std::min(part.find('='), part.size() - 1);
    parts[part.substr(0, equals) == "source" ? "src" : part.substr(0, equals)] = part.substr(equals + 1);
  }
  const bool names_variable = parts["type"] == "env";
  const std::string id = parts["id"];
  const std::string file = names_variable ? "" : parts["src"];
  const std::string name = !parts["env"].empty()                     ? parts["env"]
                           : names_variable && !parts["src"].empty() ? parts["src"]
                                                                     : id;
  if (id.empty() || parts.size() > 4)
    return make_error(ErrorCode::usage, "--secret takes id=ID,src=FILE or id=ID,env=VARIABLE");
  if (!file.empty()) {
    Request reader{.inputs = {{HostPath{absolute_path(file)}}, {HostPath{build.context}}}};
    ENTOMB_TRY(refuse_project_links(reader));
    ENTOMB_LET(build.secrets[id], in_field("--secret", ErrorCode::usage, read_file(file, size_t{1} << 20)));
    return success();
  }
  const char* const value = std::getenv(name.c_str());
  if (value == nullptr) return make_error(ErrorCode::usage, "--secret: you have no variable {}", quote(name));
  build.secrets[id] = value;
  return success();
}

Result<BuildRequest> read_build_flags(const Arguments& arguments) {
  BuildRequest build{.context = absolute_path(arguments.operands[0]),
                     .tag = arguments.last("--tag").value_or(""),
                     .target = arguments.last("--target").value_or(""),
                     .no_cache = arguments.has("--no-cache")};
  if (arguments.all("--tag").size() != 1) return make_error(ErrorCode::usage, "give the image one name, with -t NAME");
  if (const auto file = arguments.last("--file"); file == "-") {
    ENTOMB_LET(build.text, read_all(STDIN_FILENO, "stdin", dockerfile::longest_file));
  } else if (file) {
    build.file = absolute_path(*file);
  }
  Request reader{.inputs = {{HostPath{build.context}}}};
  ENTOMB_TRY(refuse_project_links(reader));
  for (const std::string& pair : arguments.all("--build-arg")) {
    const size_t equals = pair.find('=');
    const char* const inherited = std::getenv(pair.c_str());
    if (equals != std::string::npos) build.build_args[pair.substr(0, equals)] = pair.substr(equals + 1);
    if (equals == std::string::npos && inherited != nullptr) build.build_args[pair] = inherited;
  }
  for (const std::string& secret : arguments.all("--secret")) ENTOMB_TRY(add_secret(secret, build));
  return build;
}

// Shows the steps and their output on stderr, which leaves stdout to the image's name and digest.
class BuildDisplay {
 public:
  BuildDisplay(Loop& loop, bool is_quiet) : console_(loop, [] {}), is_quiet_(is_quiet) {}

  void show(const BuildEvent& event) {
    using enum BuildEvent::State;
    shell = event.shell;
    if (is_quiet_) return;
    const std::string place = event.count > 0 ? formatted("[{}/{}] ", event.number, event.count) : "";
    const double seconds = std::chrono::duration<double>(event.time).count();
    if (event.state == started) return write_line(place + event.text);
    if (event.state == waiting) return write_line(place + "waiting for another build, which is taking this step");
    if (event.state == cached) return write_line(place + "cached");
    // An instruction that only sets something takes no time.
    if (event.state == failed || seconds >= 0.001)
      write_line(formatted("{}{} {:.2f}s", place, event.state == done ? "done in" : "failed after", seconds));
  }

  void show_output(std::string_view bytes, uint64_t dropped_before) {
    constexpr size_t longest_backlog = size_t{16} << 20;
    if (is_quiet_ || bytes.empty()) return;
    dropped_ += dropped_before;
    if (console_[Stream::err].backlog() > longest_backlog) {
      dropped_ += bytes.size();
      return;
    }
    if (dropped_ > 0) write_line("");
    console_[Stream::err].write(console_.is_terminal(Stream::err) ? filter_.filter(bytes) : std::string(bytes));
    is_within_line_ = !bytes.ends_with('\n');
  }

  [[nodiscard]] bool flushed() const { return console_.flushed(); }

  std::string shell;  // See BuildEvent.

 private:
  void write_line(const std::string& line) {
    std::string text = std::exchange(filter_, {}).finish() + (std::exchange(is_within_line_, false) ? "\n" : "");
    if (dropped_ > 0) text += formatted("entomb: {} bytes came too fast to be shown\n", std::exchange(dropped_, 0));
    console_[Stream::err].write(line.empty() ? text : text + printable(line) + "\n");
  }

  Console console_;
  bool is_quiet_;
  TerminalFilter filter_;
  bool is_within_line_ = false;
  uint64_t dropped_ = 0;
};

struct BuildRun {
  // Leaving the program ends the build.
  Result<> on_server(const Arguments& arguments, const BuildRequest& build, const TypedRequest& steps) {
    ENTOMB_LET(const auto client, Client::connect(loop, arguments));
    ENTOMB_LET(const auto signals, Signals::watch_interrupts(loop, [&](int) { is_interrupted = true; }));
    client->on_output = [&](Stream, std::string_view bytes, uint64_t dropped) { display.show_output(bytes, dropped); };
    client->on_step = [&](const Field& params) { display.show(read_build_event(params)); };
    json::object params = to_json(build);
    params["request"] = to_json(steps);
    ENTOMB_LET(const std::string text, client->encode(std::move(params)));
    client->send("build", text, [&](Result<json::value> given) { answer = std::move(given); });
    loop.run_until([&] { return (answer && display.flushed()) || is_interrupted; });
    return success();
  }

  Result<> alone(const Arguments& arguments, const BuildRequest& build, const TypedRequest& steps) {
    ENTOMB_LET(SupervisorOptions options, supervisor_options(arguments));
    options.build_ahead = false;
    ENTOMB_LET(const auto supervisor, Supervisor::create(loop, options));
    ENTOMB_LET(const auto signals, Signals::watch_interrupts(loop, [&](int) { is_interrupted = true; }));
    const BuildListener listener{[&](const BuildEvent& event) { display.show(event); },
                                 [&](Stream, std::string_view bytes) { display.show_output(bytes, 0); }};
    Ticket ticket =
        start_build(BuildHost::alone(*supervisor), build, steps.given, listener, [&](const Result<BuiltImage>& image) {
          answer = image ? Result<json::value>(json::value(to_json(build.tag, image.value()))) : image.error();
        });
    loop.run_until([&] { return (answer && display.flushed()) || is_interrupted; });
    ticket.reset();
    loop.run_until([&] { return supervisor->is_idle(); });
    return success();
  }

  Loop& loop;
  BuildDisplay display;
  std::optional<Result<json::value>> answer;
  bool is_interrupted = false;
};

}  // namespace

Result<int> build_command(const Arguments& arguments) {
  ENTOMB_LET(BuildRequest build, read_build_flags(arguments));
  TypedRequest steps;
  ENTOMB_LET(steps.fields, job_fields(arguments));
  ENTOMB_TRY(steps.read());
  build.steps = steps.request;
  ENTOMB_LET(const auto loop, Loop::create());
  BuildRun run{*loop, {*loop, arguments.has("--quiet")}};
  ENTOMB_TRY(uses_server(arguments) ? run.on_server(arguments, build, steps) : run.alone(arguments, build, steps));
  if (!run.answer) return exit_cancelled;
  const Result<json::value>& image = *run.answer;
  if (image) {
    ENTOMB_TRY(tell_of_stored(arguments, image.value()));
    return 0;
  }
  if (!image.error().is(ErrorCode::build_failed) && run.display.shell.empty()) return image.error();
  say(image.error().message);
  if (!run.display.shell.empty())
    say(formatted("for a shell just before that step: entomb run{} {}", Executor::address(arguments),
                  run.display.shell));
  return 1;
}

}  // namespace entomb::cli
