#include "core/text/screen_filter.hpp"

#include <algorithm>
#include <utility>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr char escape_byte = '\x1b';
constexpr size_t longest_parameters = 128;

// Bell, backspace, tab, line breaks, and the shifts to and from line drawing.
constexpr std::string_view passing_controls = "\a\b\t\n\v\f\r\x0e\x0f";
// The cursor, scrolling, tab stops, the keypad, a reset, and line drawing.
constexpr std::string_view passing_escapes[] = {"7", "8", "D", "E", "H", "M", "=", ">", "c", "(B", "(0", ")B", ")0"};
// These follow ESC to begin a string. tmux and screen have the last for a window's name.
constexpr std::string_view string_openers = "]PX^_k";
// The last letters of the controls that move, erase, insert, scroll and colour.
constexpr std::string_view drawing_letters = "@ABCDEFGHIJKLMPSXZ`abdefgmrsu";
// Cursor keys, reverse video, wrapping, the cursor's look, the mouse, focus, pasting and whole frames.
constexpr std::string_view passing_modes[] = {"1",    "5",    "7",    "12",   "25",   "1000", "1002",
                                              "1003", "1004", "1006", "1048", "2004", "2026"};
constexpr std::string_view alternate_screens[] = {"47", "1047", "1049"};
// The terminal's kind and version, its status, and the cursor's place.
constexpr std::string_view passing_questions[] = {"c", "0c", ">c", ">0c", "5n", "6n"};

bool is_made_of(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

bool is_harmless_control(std::string_view parameters, char letter) {
  constexpr std::string_view digits = "0123456789";
  switch (letter) {
    case 'T':  // Scrolls. With more parameters it makes xterm report the mouse.
      return is_made_of(parameters, digits);
    case 'h':  // Insert mode.
    case 'l':
      return parameters == "4";
    case 'q':  // The cursor's shape.
      return parameters.size() == 2 && is_made_of(parameters.substr(0, 1), digits) && parameters[1] == ' ';
    default:
      return drawing_letters.find(letter) != std::string_view::npos && is_made_of(parameters, "0123456789;:");
  }
}

}  // namespace

std::string ScreenFilter::filter(std::string_view bytes) {
  std::string shown;
  for (const char byte : bytes) take(byte, shown);
  if (state_ != State::text) return shown;
  const size_t whole = held_.size() - unfinished_character(held_);
  shown += printable(std::string_view(held_).substr(0, whole));
  held_.erase(0, whole);
  return shown;
}

// As in a terminal, ESC begins a sequence in any state, and CAN or SUB abandons one.
void ScreenFilter::take(char byte, std::string& shown) {
  const bool is_control = static_cast<unsigned char>(byte) < 0x20 || byte == '\x7f';
  if (is_control && state_ == State::text) end_text(shown);
  if (byte == escape_byte || byte == '\x18' || byte == '\x1a' || (byte == '\a' && state_ == State::string)) {
    state_ = byte == escape_byte ? State::escape : State::text;
    return held_.clear();
  }
  if (state_ == State::string) return;
  if (is_control) {
    if (passing_controls.find(byte) != std::string_view::npos) shown += byte;
    has_drawn_ |= byte == '\x0e';
  } else if (state_ == State::text) {
    held_ += byte;
  } else {
    state_ == State::escape ? take_in_escape(byte, shown) : take_in_control(byte, shown);
  }
}

void ScreenFilter::end_text(std::string& shown) { shown += printable(std::exchange(held_, {})); }

void ScreenFilter::take_in_escape(char byte, std::string& shown) {
  if (held_.empty() && (byte == '[' || string_openers.find(byte) != std::string_view::npos)) {
    state_ = byte == '[' ? State::control : State::string;
    return;
  }
  if (held_.size() <= longest_parameters) held_ += byte;
  if (byte >= ' ' && byte <= '/') return;  // More follows.
  if (std::ranges::count(passing_escapes, held_) > 0) pass(held_, shown);
  held_.clear();
  state_ = State::text;
}

void ScreenFilter::take_in_control(char byte, std::string& shown) {
  if (byte >= ' ' && byte <= '?') {
    if (held_.size() <= longest_parameters) held_ += byte;
    return;
  }
  const std::string parameters = std::exchange(held_, {});
  state_ = State::text;
  if (parameters.size() > longest_parameters) return;
  if (parameters.starts_with('?') && (byte == 'h' || byte == 'l')) return pass_modes(parameters.substr(1), byte, shown);
  const bool is_question = std::ranges::count(passing_questions, parameters + byte) > 0;
  if (is_question ? may_ask_ && may_ask_() : is_harmless_control(parameters, byte))
    pass(formatted("[{}{}", parameters, byte), shown);
}

void ScreenFilter::pass_modes(std::string_view list, char action, std::string& shown) {
  for (const std::string& mode : split(list, ';')) {
    const bool is_screen = std::ranges::count(alternate_screens, mode) > 0;
    if (is_screen) on_alternate_screen_ = action == 'h';
    if (is_screen || std::ranges::count(passing_modes, mode) > 0) pass(formatted("[?{}{}", mode, action), shown);
  }
}

void ScreenFilter::pass(std::string_view sequence, std::string& shown) {
  has_drawn_ = true;
  shown.append(1, escape_byte).append(sequence);
}

std::string ScreenFilter::finish() {
  std::string rest = state_ == State::text ? printable(held_) : "";
  if (on_alternate_screen_) rest += "\x1b[?1049l";
  if (has_drawn_) rest += mode_reset;
  *this = ScreenFilter(std::move(may_ask_));
  return rest;
}

}  // namespace entomb
