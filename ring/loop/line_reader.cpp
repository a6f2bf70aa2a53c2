#include "ring/loop/line_reader.hpp"

namespace entomb {

LineReader::LineReader(Loop& loop, int fd, size_t longest, Handlers handlers)
    : loop_(loop), reader_(loop, fd), longest_(longest), handlers_(std::move(handlers)) {
  advance();
}

void LineReader::set_paused(bool paused) {
  if (std::exchange(paused_, paused) && !paused) next_turn_ = loop_.after({}, [this] { advance(); });
}

// False once the piece is used up.
bool LineReader::take_line() {
  const size_t end = std::min(piece_.find('\n', used_), piece_.size());
  const bool complete = end < piece_.size();
  if (!dropping_) line_.append(piece_, used_, end - used_);
  used_ = complete ? end + 1 : end;
  if (line_.size() > longest_) {
    line_ = std::string();
    dropping_ = true;
    handlers_.on_long_line();
  }
  if (complete && !std::exchange(dropping_, false)) handlers_.on_line(std::exchange(line_, {}));
  return complete;
}

void LineReader::advance() {
  constexpr int lines_per_turn = 32;
  for (int count = 0; !paused_ && take_line();) {
    if (++count < lines_per_turn) continue;
    next_turn_ = loop_.after({}, [this] { advance(); });
    return;
  }
  if (!paused_ && !line_.empty() && handlers_.on_growing) handlers_.on_growing(line_.size());
  if (paused_ || finished_ || reader_.reading()) return;
  if (at_end_) {
    finished_ = true;
    return handlers_.on_end(error_);
  }
  piece_ = std::string();
  used_ = 0;
  reader_.read(line_.empty() ? size_t{16} << 10 : size_t{256} << 10, [this](std::string bytes, int error) {
    at_end_ = bytes.empty();
    error_ = error;
    piece_ = at_end_ && error == 0 && !line_.empty() ? "\n" : std::move(bytes);
    advance();
  });
}

}  // namespace entomb
