#pragma once

#include <functional>

#include "core/job/file_piece.hpp"

namespace entomb {

// Turns what the runner of a get prints into pieces. The runner lives beside hostile processes and reads hostile names,
// so each piece is checked.
class PieceReader {
 public:
  // Calls `take` for each piece that `bytes` completes. After an error, the stream is of no more use.
  Result<> add(std::string_view bytes, const std::function<void(FilePiece)>& take);

 private:
  std::string unread_;
};

}  // namespace entomb
