#pragma once

#include "ring/loop/reader.hpp"

namespace entomb {

// Splits a stream into lines, a few in each turn of the loop. A handler may pause it, but not destroy it.
class LineReader {
 public:
  struct Handlers {
    // Without its newline. The last line needs none.
    std::function<void(std::string line)> on_line;
    // In place of on_line, as soon as a line is known to be too long. The rest of that line is dropped.
    std::function<void()> on_long_line;
    std::function<void(int error)> on_end;
    // Optional. Gets the size of the unfinished line before more of it is read, and so can pause in time.
    std::function<void(size_t size)> on_growing;
  };

  LineReader(Loop& loop, int fd, size_t longest, Handlers handlers);
  void set_paused(bool paused);

 private:
  void advance();
  bool take_line();

  Loop& loop_;
  Reader reader_;
  size_t longest_;
  Handlers handlers_;
  std::string piece_;  // What was last read.
  size_t used_ = 0;
  std::string line_;
  bool dropping_ = false;
  bool paused_ = false;
  bool at_end_ = false;
  bool finished_ = false;
  int error_ = 0;
  Pending next_turn_;
};

}  // namespace entomb
