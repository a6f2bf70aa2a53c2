#include "ring/supervisor/commands/stdin_feed.hpp"

#include "core/base/format.hpp"

namespace entomb {
namespace {

// What a waiting push counts for beside its bytes, so that empty ones are bounded too.
constexpr size_t push_overhead = 256;

}  // namespace

void StdinFeed::take_from(Fd source, std::function<void(int)> on_error) {
  source_ = std::move(source);
  on_error_ = std::move(on_error);
  reader_.emplace(loop_, source_.get());
}

Result<> StdinFeed::push(std::string bytes, bool is_end, Written written) {
  if (has_end_) return make_error(ErrorCode::invalid_request, "its stdin has been ended");
  if (pushed_bytes_ + pushed_.size() * push_overhead + bytes.size() > most_pushed_bytes) {
    return make_error(ErrorCode::too_large, "at most {} of stdin may wait to be read",
                      to_string(Size{most_pushed_bytes}))
        .with_fix("wait for the answer to one write before the next");
  }
  has_end_ = is_end;
  if (!bytes.empty()) mid_line_ = bytes.back() != '\n' && bytes.back() != '\r';
  if (is_end && types_end_) bytes.append(mid_line_ ? 2 : 1, '\x04');  // The first only hands the line over.
  pushed_bytes_ += bytes.size();
  pushed_.push_back({std::move(bytes), std::move(written)});
  if (pipe_ && !writable_) feed();
  return success();
}

void StdinFeed::start(Fd pipe) {
  pipe_ = std::move(pipe);
  feed();
}

void StdinFeed::feed() {
  while (!pushed_.empty()) {
    const std::string_view unwritten = std::string_view(pushed_.front().bytes).substr(written_);
    const ssize_t count = unwritten.empty() ? 0 : ::write(pipe_.get(), unwritten.begin(), unwritten.size());
    if (count != std::ssize(unwritten)) {
      written_ += static_cast<size_t>(std::max<ssize_t>(count, 0));
      writable_ = loop_.when_writable(pipe_.get(), [this] { feed(); });
      return;
    }
    written_ = 0;
    const Pushed whole = std::move(pushed_.front());
    pushed_.pop_front();
    pushed_bytes_ -= whole.bytes.size();
    if (whole.written) whole.written(true);
  }
  if (has_end_) return pipe_.reset();
  if (reader_) read_more();
}

void StdinFeed::read_more() {
  reader_->read(size_t{64} << 10, [this](std::string bytes, int error) {
    if (error != 0) return on_error_(error);
    const bool is_end = bytes.empty();
    require(push(std::move(bytes), is_end, {}).has_value(), "stdin is read only once the last piece is written");
  });
}

void StdinFeed::stop() {
  writable_.reset();
  if (reader_) reader_->stop();
  source_.reset();
  pipe_.reset();
}

void StdinFeed::refuse_the_rest() {
  for (const Pushed& unwritten : std::exchange(pushed_, {})) {
    if (unwritten.written) unwritten.written(false);
  }
}

}  // namespace entomb
