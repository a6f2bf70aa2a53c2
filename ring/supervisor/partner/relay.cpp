#include "ring/supervisor/partner/relay.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>

namespace entomb {

Relay::Relay(Loop& loop, Fd from, Fd to, Observer observer)
    : loop_(loop), from_(std::move(from)), to_(std::move(to)), observer_(std::move(observer)) {
  for (const int end : {from_.get(), to_.get()}) require(::fcntl(end, F_SETFL, O_NONBLOCK) == 0, "a relay needs pipes");
  await_bytes();
}

ssize_t Relay::read_some() {
  std::array<char, size_t{64} << 10> bytes;
  const ssize_t count = ::read(from_.get(), bytes.data(), bytes.size());
  if (count <= 0) return count;
  unwritten_.assign(bytes.data(), static_cast<size_t>(count));
  observer_(unwritten_);
  return count;
}

void Relay::await_bytes() {
  waiting_ = loop_.when_readable(from_.get(), [this] { read_some() == 0 ? close() : pass_on(); });
}

void Relay::pass_on() {
  const ssize_t count = ::write(to_.get(), unwritten_.data(), unwritten_.size());
  if (count < 0 && errno != EAGAIN) return finish();
  unwritten_.erase(0, static_cast<size_t>(std::max<ssize_t>(count, 0)));
  if (unwritten_.empty()) return await_bytes();
  waiting_ = loop_.when_writable(to_.get(), [this] { pass_on(); });
}

void Relay::finish() {
  int left = 0;
  if (from_) ::ioctl(from_.get(), FIONREAD, &left);
  for (ssize_t count = 0; left > 0 && (count = read_some()) > 0;) left -= static_cast<int>(count);
  close();
}

void Relay::close() {
  waiting_.reset();
  from_.reset();
  to_.reset();
}

}  // namespace entomb
