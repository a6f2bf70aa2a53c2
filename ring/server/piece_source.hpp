#pragma once

#include <functional>
#include <string>

#include "core/base/result.hpp"

namespace entomb {

struct Piece {
  std::string text;
  bool last = true;
};
using TakePiece = std::function<void(Result<Piece>)>;

// Makes a long text one piece at a time, each only when it is asked for. So an answer that waits for a slow client
// holds next to no memory. It gives the piece on the loop, at once or later, and is not asked again before then. Its
// state must be in what it shares with its copies, since it may be destroyed while a piece is being made.
using PieceSource = std::function<void(TakePiece)>;

}  // namespace entomb
