#pragma once

#include <array>
#include <optional>

#include "core/job/job_result.hpp"
#include "ring/loop/writer.hpp"

namespace entomb::cli {

// The program's stdout and stderr, written without blocking the loop. If they are one file, order is kept across both.
class Console {
 public:
  Console(Loop& loop, const Loop::Callback& on_progress);

  Writer& operator[](Stream stream) { return stream == Stream::err && err_ ? *err_ : out_; }
  [[nodiscard]] bool is_terminal(Stream stream) const { return terminal_[static_cast<size_t>(stream)]; }
  [[nodiscard]] bool flushed() const { return out_.backlog() == 0 && (!err_ || err_->backlog() == 0); }
  // One line of Entomb's own on stderr.
  void say(std::string_view message);

 private:
  Writer out_;
  std::optional<Writer> err_;
  std::array<bool, 2> terminal_;
};

}  // namespace entomb::cli
