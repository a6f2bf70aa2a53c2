#pragma once

#include <list>
#include <optional>

#include "core/base/fd.hpp"
#include "ring/loop/reader.hpp"

namespace entomb {

// Feeds a command's stdin as fast as the command reads it, and closes the pipe at the end. Use one of the two ways to
// give it bytes. It holds them until start().
class StdinFeed {
 public:
  // Is told whether the bytes went into the pipe.
  using Written = std::function<void(bool)>;
  static constexpr size_t most_pushed_bytes = size_t{256} << 10;

  explicit StdinFeed(Loop& loop) : loop_(loop) {}

  // `on_error` gets an errno if the source cannot be read. The pipe then stays open, so the command sees no false end.
  void take_from(Fd source, std::function<void(int)> on_error);
  // Fails if more than `most_pushed_bytes` would be waiting, or if the end has been pushed.
  Result<> push(std::string bytes, bool is_end, Written written);

  [[nodiscard]] bool has_source() const { return reader_.has_value(); }
  // A terminal cannot be closed one way, so there the end is typed, as Ctrl-D.
  void type_the_end() { types_end_ = true; }
  void start(Fd pipe);
  // Closes the pipe and the source. It calls nobody, and so is safe anywhere.
  void stop();
  // After stop(): tells those whose bytes were never written.
  void refuse_the_rest();

 private:
  struct Pushed {
    std::string bytes;
    Written written;
  };
  void feed();
  void read_more();

  Loop& loop_;
  Fd pipe_;
  Fd source_;
  std::optional<Reader> reader_;
  std::function<void(int)> on_error_;
  std::list<Pushed> pushed_;
  size_t pushed_bytes_ = 0;
  size_t written_ = 0;  // Of the first in `pushed_`.
  bool has_end_ = false;
  bool types_end_ = false;
  bool mid_line_ = false;
  Pending writable_;
};

}  // namespace entomb
