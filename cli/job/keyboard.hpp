#pragma once

#include "cli/job/questions.hpp"
#include "cli/job/raw_mode.hpp"
#include "core/job/request.hpp"
#include "ring/loop/reader.hpp"
#include "ring/loop/signals.hpp"
#include "ring/loop/writer.hpp"

namespace entomb::cli {

// The size of the user's terminal, if there is one.
std::optional<TerminalSize> own_terminal_size();

// Passes each key that the user types into a pipe, and watches for the keys that end the job. It reads on even if the
// job does not, so those always work.
class Keyboard {
 public:
  // `on_escape` is called for every third Ctrl-] in a row.
  Keyboard(Loop& loop, Fd pipe, std::function<void()> on_escape);
  Keyboard(const Keyboard&) = delete;

  // Makes the terminal raw, until this is destroyed.
  Result<> start();

  // Whether the job may put one more question to the terminal on stdout.
  bool may_ask() { return hears_answers_ && questions_.ask(); }
  [[nodiscard]] bool awaits_answers() const { return !questions_.are_answered(); }

 private:
  void read_more();
  void take(std::string keys);

  Loop& loop_;
  Fd pipe_;
  std::function<void()> on_escape_;
  std::unique_ptr<RawMode> raw_mode_;
  std::unique_ptr<Signals> continued_;
  Reader reader_;
  Writer writer_;
  Questions questions_;
  bool hears_answers_ = false;
  int escapes_ = 0;
};

}  // namespace entomb::cli
