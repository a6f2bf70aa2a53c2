#include "ring/loop/reader.hpp"

namespace entomb {

void Reader::read(size_t most, Handler handler) {
  // Waiting first keeps an idle stream from holding a buffer or a kernel thread, and a FIFO that has had no writer
  // yet from reading as ended.
  pending_ = loop_.when_readable(fd_, [this, most, handler = std::move(handler)] {
    pending_ = loop_.read(fd_, most, [this, most, handler](int result, std::string bytes) {
      if (result == -EAGAIN || result == -EINTR) return read(most, handler);
      bytes.resize(static_cast<size_t>(std::max(result, 0)));
      handler(std::move(bytes), std::max(-result, 0));
    });
  });
}

}  // namespace entomb
