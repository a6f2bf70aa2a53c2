#include "cli/live_output.hpp"

#include "core/base/format.hpp"

namespace entomb::cli {

void LiveOutput::add(std::string_view bytes) {
  if (!limit_) return show(bytes);
  // The head's last three bytes wait, since the cut may move back to a character boundary.
  const uint64_t head = limit_->bytes - limit_->bytes / 2;
  show(bytes.substr(0, head - std::min<uint64_t>(head, 3) - shown_));
}

void LiveOutput::show(std::string_view bytes) {
  if (bytes.empty()) return;
  shown_ += bytes.size();
  mid_line_ = bytes.back() != '\n';
  console_[stream_].write(console_.is_terminal(stream_) ? filter_.filter(bytes) : std::string(bytes));
}

// So that Entomb's own line starts at the margin. A separate stdout stays exact.
void LiveOutput::end_line() {
  console_[stream_].write(filter_.finish());
  if (&console_[stream_] == &console_[Stream::err] && std::exchange(mid_line_, false)) console_[stream_].write("\n");
}

void LiveOutput::finish(const Output& output, bool will_say) {
  const std::string_view kept = output.kept;
  if (limit_ && output.dropped() > 0) {
    show(kept.substr(0, output.head).substr(std::min(shown_, output.head)));
    end_line();
    console_.say(formatted("dropped {} bytes of {} (--output {})", output.dropped(),
                           stream_ == Stream::out ? "stdout" : "stderr", to_string(*limit_)));
    show(kept.substr(output.head));
  } else if (limit_) {
    show(kept.substr(std::min<uint64_t>(shown_, kept.size())));
  }
  console_[stream_].write(filter_.finish());
  if (will_say) end_line();
}

}  // namespace entomb::cli
