#include "cli/job/keyboard.hpp"

#include <sys/ioctl.h>

#include <csignal>

namespace entomb::cli {
namespace {

constexpr char escape_key = '\x1d';  // Ctrl-]
// What is typed or pasted while this much waits for the job is dropped.
constexpr size_t most_unread_keys = size_t{16} << 20;

bool stdout_is_stdins_terminal() {
  unsigned in = 0;
  unsigned out = 0;
  return ::ioctl(STDIN_FILENO, TIOCGDEV, &in) == 0 && ::ioctl(STDOUT_FILENO, TIOCGDEV, &out) == 0 && in == out;
}

}  // namespace

std::optional<TerminalSize> own_terminal_size() {
  for (const int stream : {STDOUT_FILENO, STDIN_FILENO}) {
    winsize window{};
    if (::ioctl(stream, TIOCGWINSZ, &window) < 0) continue;
    if (const TerminalSize size{window.ws_row, window.ws_col}; size.is_valid()) return size;
  }
  return std::nullopt;
}

Keyboard::Keyboard(Loop& loop, Fd pipe, std::function<void()> on_escape)
    : loop_(loop),
      pipe_(std::move(pipe)),
      on_escape_(std::move(on_escape)),
      reader_(loop, STDIN_FILENO),
      writer_(loop, pipe_.get(), {}) {}

Result<> Keyboard::start() {
  ENTOMB_LET(raw_mode_, RawMode::enter());
  ENTOMB_LET(continued_, Signals::watch(loop_, {SIGCONT}, [this](int) { raw_mode_->renew(); }));
  hears_answers_ = stdout_is_stdins_terminal();
  read_more();
  return success();
}

void Keyboard::read_more() {
  reader_.read(size_t{64} << 10, [this](std::string keys, int) {
    if (keys.empty()) return on_escape_();  // The terminal has hung up.
    read_more();
    take(std::move(keys));
  });
}

void Keyboard::take(std::string keys) {
  questions_.find_answers_in(keys);
  for (const char key : keys) {
    escapes_ = key == escape_key ? escapes_ + 1 : 0;
    if (escapes_ < 3) continue;
    escapes_ = 0;
    on_escape_();
  }
  if (writer_.backlog() < most_unread_keys) writer_.write(std::move(keys));
}

}  // namespace entomb::cli
