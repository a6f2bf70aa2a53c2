#include "ring/server/connection.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "core/base/format.hpp"
#include "ring/server/protocol.hpp"

namespace entomb {

Connection::Connection(Loop& loop, Fd socket, Caller caller, size_t longest_message, Handlers handlers)
    : loop_(loop),
      socket_(std::move(socket)),
      caller_(std::move(caller)),
      handlers_(std::move(handlers)),
      writer_(loop, socket_.get(),
              [this] {
                regulate();
                handlers_.on_progress();
              }),
      lines_(loop, socket_.get(), longest_message,
             {handlers_.on_message,
              [this, longest_message] {
                send(error_line(
                    "null", make_error("too_large", "a message is longer than {}", to_string(Size{longest_message}))));
              },
              [this](int) { finish(); }}) {}

void Connection::send(std::string line) {
  if (closing_) return;
  writer_.write(std::move(line));
  regulate();
}

void Connection::end_call() {
  --calls_;
  regulate();
}

void Connection::set_parsing(bool parsing) {
  parsing_ = parsing;
  regulate();
}

void Connection::finish() {
  if (!std::exchange(finishing_, true)) watch_for_hangup();
  regulate();
}

void Connection::close() {
  lines_.set_paused(true);
  ::shutdown(socket_.get(), SHUT_RDWR);
  if (!closing_) closing_ = loop_.after({}, handlers_.on_closed);
}

void Connection::regulate() {
  if (closing_ || writer_.error() != 0 || (finishing_ && calls_ == 0 && backlog() == 0)) return close();
  lines_.set_paused(finishing_ || parsing_ || backlog() > 16 * slow_backlog);
}

// io_uring's poll cannot tell a half-closed socket from a closed one.
void Connection::watch_for_hangup() {
  if (pollfd state{socket_.get(), 0, 0}; ::poll(&state, 1, 0) > 0) return close();
  hangup_check_ = loop_.after(std::chrono::milliseconds(100), [this] { watch_for_hangup(); });
}

}  // namespace entomb
