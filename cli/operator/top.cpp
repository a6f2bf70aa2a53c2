// entomb top: asks the server again and again, and keeps the terminal.

#include <csignal>

#include "cli/commands.hpp"
#include "cli/job/keyboard.hpp"
#include "cli/job/raw_mode.hpp"
#include "cli/operator/top_screen.hpp"
#include "cli/option_flags.hpp"
#include "cli/server/client.hpp"
#include "cli/table.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"
#include "ring/loop/reader.hpp"
#include "ring/loop/signals.hpp"

namespace entomb::cli {
namespace {

// The alternate screen, with no cursor. Wrapping is off, since wide characters can make a line longer than it counts.
constexpr std::string_view enter_screen = "\x1b[?1049h\x1b[?7;25l";
constexpr std::string_view leave_screen = "\x1b[?7;25h\x1b[?1049l";

std::string_view first_characters(std::string_view line, size_t count) {
  const auto is_past_the_end = [&](char byte) { return (byte & 0xc0) != 0x80 && count-- == 0; };
  return {line.begin(), std::ranges::find_if(line, is_past_the_end)};
}

class Top {
 public:
  Top(const Session& session, Duration interval)
      : loop_(*session.loop), client_(*session.client), interval_(interval), keys_(loop_, STDIN_FILENO) {}

  // It looks twice, since a job's share of the processors takes two readings.
  Result<> print_once() {
    look();
    loop_.run_until([this] { return updates_ == 2 || outcome_; });
    if (outcome_) return *outcome_;
    return print(join(screen_.lines(SIZE_MAX), "\n") + "\n");
  }

  Result<> watch() {
    ENTOMB_LET(const auto interrupts, Signals::watch_interrupts(loop_, [this](int) { outcome_ = success(); }));
    ENTOMB_LET(const auto resizes, Signals::watch(loop_, {SIGWINCH}, [this](int) { draw(); }));
    ENTOMB_LET(const auto raw_mode, RawMode::enter());
    ENTOMB_TRY(print(enter_screen));
    is_live_ = true;
    read_keys();
    look();
    loop_.run_until([this] { return outcome_.has_value(); });
    ENTOMB_TRY(print(leave_screen));
    return outcome_.value();
  }

 private:
  void ask(std::string_view method, json::object params, std::function<void(json::value)> then) {
    const Result<std::string> text = client_.encode(std::move(params));
    if (!text) return void(outcome_ = text.error());
    client_.send(method, text.value(), [this, then = std::move(then)](Result<json::value> answer) {
      if (!answer) return void(outcome_ = answer.error());
      then(std::move(answer.value()));
    });
  }

  void look() {
    ask("activity", {{"all", client_.is_operator()}}, [this](json::value activity) {
      ask("stats", {}, [this, activity = std::move(activity)](json::value stats) {
        screen_.update(std::move(stats), activity.as_array());
        ++updates_;
        draw();
        next_look_ = loop_.after(interval_, [this] { look(); });
      });
    });
  }

  void draw() {
    if (!is_live_ || updates_ == 0) return;
    std::string text;
    const TerminalSize size = own_terminal_size().value_or(TerminalSize());
    std::vector<std::string> lines = screen_.lines(size.rows);
    lines.resize(size.rows);
    for (size_t row = 0; row < size.rows; ++row)
      text += formatted("\x1b[{}H\x1b[2K{}", row + 1, first_characters(lines[row], size.columns));
    if (Result<> printed = print(text); !printed) outcome_ = std::move(printed);
  }

  void read_keys() {
    keys_.read(64, [this](const std::string& keys, int) {
      constexpr std::string_view q_or_control_c = "qQ\x03";
      if (keys.empty() || keys.find_first_of(q_or_control_c) != std::string::npos) return void(outcome_ = success());
      read_keys();
    });
  }

  Loop& loop_;
  Client& client_;
  Duration interval_;
  Reader keys_;
  TopScreen screen_;
  size_t updates_ = 0;
  bool is_live_ = false;
  Pending next_look_;
  std::optional<Result<>> outcome_;
};

}  // namespace

Result<int> top_command(const Arguments& arguments) {
  Duration interval = std::chrono::seconds(1);
  ENTOMB_TRY(read_flag(arguments, "--interval", parse_duration, interval));
  if (interval < std::chrono::milliseconds(100))
    return make_error(ErrorCode::usage, "--interval must be at least 100ms");
  ENTOMB_LET(const Session session, Session::open(arguments));
  Top top(session, interval);
  const bool has_terminal = ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0;
  ENTOMB_TRY(has_terminal && !arguments.has("--once") ? top.watch() : top.print_once());
  return 0;
}

}  // namespace entomb::cli
