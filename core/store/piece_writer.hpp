#pragma once

#include "core/job/file_piece.hpp"
#include "core/store/destination.hpp"

namespace entomb {

// The client's side of a get: writes hostile pieces beneath a host folder. It makes only files and folders, follows no
// link that is there, and keeps no mode but the executable bit. Every call blocks.
class PieceWriter {
 public:
  // `asked` is the path of the get. What is there lands under its own name, unless the path ends in "/" or ".": then a
  // folder's contents land in the destination itself.
  PieceWriter(Destination to, const std::string& asked);

  Result<> write(const FilePiece& piece);

  [[nodiscard]] size_t files_written() const { return files_written_; }
  // The links, sockets, FIFOs and devices.
  [[nodiscard]] const std::vector<std::string>& left_out() const { return left_out_; }

 private:
  Result<> write_at(std::vector<std::string> names, const FilePiece& piece);

  Destination to_;
  std::string own_name_;
  bool wants_contents_;
  Fd root_;
  Fd file_;  // That of the last piece.
  size_t files_written_ = 0;
  std::vector<std::string> left_out_;
};

// For a get whose bytes are wanted as one stream. Fails if the path that was `asked` for is no file.
Result<> expect_one_file(const FilePiece& piece, const std::string& asked);

}  // namespace entomb
