#include "cli/job/live_output.hpp"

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
  const auto filtered = [&](auto& filter) { return filter.filter(bytes); };
  console_[stream_].write(console_.is_terminal(stream_) ? std::visit(filtered, filter_) : std::string(bytes));
}

void LiveOutput::finish_filter() {
  console_[stream_].write(std::visit([](auto& filter) { return filter.finish(); }, filter_));
}

// So that Entomb's own line starts at the margin. A separate stdout stays exact.
void LiveOutput::end_line() {
  finish_filter();
  if (&console_[stream_] == &console_[Stream::err] && std::exchange(mid_line_, false)) console_[stream_].write("\n");
}

void LiveOutput::note_gap(uint64_t dropped) {
  if (dropped == 0) return;
  end_line();
  console_.say(formatted("dropped {} bytes of {}{}", dropped, stream_ == Stream::out ? "stdout" : "stderr",
                         limit_ ? " (--output " + to_string(*limit_) + ")" : ""));
}

void LiveOutput::finish(const Output& output, bool will_say) {
  if (limit_ || shown_ == 0) {
    const std::string_view kept = output.kept;
    const size_t head = output.dropped() > 0 ? output.head : kept.size();
    show(kept.substr(0, head).substr(std::min<uint64_t>(shown_, head)));
    note_gap(output.dropped());
    show(kept.substr(head));
  }
  finish_filter();
  if (will_say) end_line();
}

}  // namespace entomb::cli
