#include "cli/job/questions.hpp"

namespace entomb::cli {
namespace {

// A program waits for its answers. Only a flood has more under way, and those could not be awaited at the end.
constexpr size_t most_unanswered = 256;

}  // namespace

bool Questions::ask() {
  if (unanswered_ == most_unanswered) return false;
  ++unanswered_;
  return true;
}

// An answer is ESC [, parameters, and a letter: R for the cursor's place, c for the terminal's kind, n for its status.
void Questions::find_answers_in(std::string_view keys) {
  for (const char key : keys) {
    if (state_ == State::control && key >= '0' && key <= '?') continue;
    if (state_ == State::control && unanswered_ > 0 && (key == 'R' || key == 'c' || key == 'n')) --unanswered_;
    const bool begins_control = state_ == State::escape && key == '[';
    state_ = State::keys;
    if (begins_control) state_ = State::control;
    if (key == '\x1b') state_ = State::escape;
  }
}

}  // namespace entomb::cli
