#include "sandbox/supervisor/reports/piece_reader.hpp"

#include <climits>
#include <cstring>

#include "core/base/format.hpp"
#include "sandbox/wire/runner.hpp"

namespace entomb {

Result<> PieceReader::add(std::string_view bytes, const std::function<void(FilePiece)>& take) {
  const auto malformed = [] { return make_error(ErrorCode::transfer_failed, "the sandbox sent a malformed file"); };
  unread_ += bytes;
  std::string_view rest = unread_;
  for (wire::Piece head; rest.size() >= sizeof head;) {
    std::memcpy(static_cast<void*>(&head), rest.begin(), sizeof head);
    if (head.kind > wire::Piece::Kind::other || head.mode > 0777 || head.path_size >= PATH_MAX ||
        head.size > wire::Piece::most_printed_bytes)
      return malformed();
    const size_t size = sizeof head + head.path_size + head.size;
    if (rest.size() < size) break;
    FilePiece piece{static_cast<FilePiece::Kind>(head.kind), std::string(rest.substr(sizeof head, head.path_size)),
                    head.mode, head.offset, std::string(rest.substr(sizeof head + head.path_size, head.size))};
    if (!stays_beneath(piece)) return malformed();
    rest.remove_prefix(size);
    take(std::move(piece));
  }
  unread_.erase(0, unread_.size() - rest.size());
  return success();
}

}  // namespace entomb
