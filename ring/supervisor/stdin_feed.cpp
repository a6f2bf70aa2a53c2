#include "ring/supervisor/stdin_feed.hpp"

namespace entomb {

StdinFeed::StdinFeed(Loop& loop, Fd pipe, std::string_view bytes)
    : loop_(loop), pipe_(std::move(pipe)), unwritten_(bytes) {
  feed();
}

StdinFeed::StdinFeed(Loop& loop, Fd pipe, Fd source, std::function<void(int)> on_error)
    : loop_(loop), pipe_(std::move(pipe)), source_(std::move(source)), on_error_(std::move(on_error)) {
  reader_.emplace(loop, source_.get());
  feed();
}

void StdinFeed::feed() {
  if (!unwritten_.empty()) {
    const ssize_t written = ::write(pipe_.get(), unwritten_.data(), unwritten_.size());
    if (written > 0) unwritten_.remove_prefix(static_cast<size_t>(written));
  }
  if (!unwritten_.empty()) {
    writable_ = loop_.when_writable(pipe_.get(), [this] { feed(); });
    return;
  }
  if (!reader_) return pipe_.reset();
  piece_ = std::string();
  reader_->read(size_t{64} << 10, [this](std::string bytes, int error) {
    if (error != 0) return on_error_(error);
    if (bytes.empty()) return pipe_.reset();
    piece_ = std::move(bytes);
    unwritten_ = piece_;
    feed();
  });
}

}  // namespace entomb
