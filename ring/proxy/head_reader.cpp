#include "ring/proxy/head_reader.hpp"

#include <sys/socket.h>

#include <array>

#include "core/base/format.hpp"
#include "core/net/http_head.hpp"

namespace entomb {

void HeadReader::read(int socket, Receiver receiver) {
  readable_ = loop_.when_readable(socket, [this, socket, receiver = std::move(receiver)] {
    std::array<char, 4096> piece;
    const size_t before = head_.size();
    const ssize_t seen = ::recv(socket, piece.data(), std::min(piece.size(), longest_head - before), MSG_PEEK);
    if (seen < 0 && errno == EAGAIN) return read(socket, receiver);
    if (seen <= 0) return receiver(make_error(ErrorCode::ended, "the connection ended before the header did"));
    head_.append(piece.data(), static_cast<size_t>(seen));
    const size_t end = end_of_head(head_, before);
    if (end != 0) head_.resize(end);
    ::recv(socket, piece.data(), head_.size() - before, 0);
    if (end != 0) return receiver(std::exchange(head_, {}));
    if (head_.size() < longest_head) return read(socket, receiver);
    receiver(make_error(ErrorCode::too_large, "the header is longer than {} bytes", longest_head));
  });
}

}  // namespace entomb
