#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace entomb {

// Makes what a job's terminal shows safe for the user's. Text and drawing pass. Every other sequence is dropped whole:
// those that write the clipboard or the title, that change what keys send, or that have the terminal type text of
// the job's choosing or the user's. Only sequences that are known pass, so a terminal's own extensions are out of
// reach.
class ScreenFilter {
 public:
  // Undoes every mode that can pass, apart from the alternate screen. It leaves the cursor where it is.
  static constexpr std::string_view mode_reset =
      "\x1b[0m\x1b(B\x0f\x1b>\x1b[4l\x1b[0 q\x1b[?1;5;1000;1002;1003;1004;1006;2004;2026l\x1b[?7;25h\x1b"
      "7\x1b[r\x1b"
      "8";

  // Programs wait to hear where the cursor is, what kind of terminal this is, and that it is well. The answers are
  // only numbers. Each such question passes if `may_ask` agrees, which it must only while the job gets the user's keys.
  explicit ScreenFilter(std::function<bool()> may_ask = {}) : may_ask_(std::move(may_ask)) {}

  // Holds back a character or a sequence that `bytes` ends in the middle of.
  std::string filter(std::string_view bytes);
  // What puts the terminal back as it was. Empty if no sequence has passed since the last call.
  std::string finish();

 private:
  enum class State {
    text,
    escape,   // After ESC.
    control,  // After ESC [.
    string,   // In a title or the like, which lasts until BEL or ESC.
  };

  void take(char byte, std::string& shown);
  void end_text(std::string& shown);
  void take_in_escape(char byte, std::string& shown);
  void take_in_control(char byte, std::string& shown);
  void pass_modes(std::string_view list, char action, std::string& shown);
  void pass(std::string_view sequence, std::string& shown);

  std::function<bool()> may_ask_;
  State state_ = State::text;
  std::string held_;  // Text, or what has followed the start of a sequence.
  bool has_drawn_ = false;
  bool on_alternate_screen_ = false;
};

}  // namespace entomb
