#pragma once

#include <string>
#include <vector>

#include "core/text/fields.hpp"

namespace entomb {

// A part of the files that go into an open sandbox, or come out. A large file is several pieces, in order.
struct FilePiece {
  // Only a get gives `other`, for a FIFO, a socket or a device in a folder.
  enum class Kind { file, folder, link, other };

  Kind kind = Kind::file;
  // Any bytes. In a put it is a path of the sandbox. In a get it is relative to the path that was asked for, and empty
  // for that itself.
  std::string path;
  uint64_t mode = 0;    // In a put, 0 keeps the mode of the file that is replaced.
  uint64_t offset = 0;  // A piece at 0 begins its file.
  std::string bytes;    // Of a file, or a link's target.
};

// For a path that a put or a get names.
Result<> check_sandbox_path(std::string_view field, std::string_view path);
Result<> check_pieces(const std::vector<FilePiece>& pieces);
// Whether a piece of a get stays beneath the path that was asked for.
bool stays_beneath(const FilePiece& piece);

json::object to_json(const FilePiece& piece);
FilePiece read_piece(const Field& field);

}  // namespace entomb
