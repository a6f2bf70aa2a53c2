#include "core/job/file_piece.hpp"

#include <algorithm>
#include <climits>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr std::string_view piece_kind_names[] = {"file", "folder", "link", "other"};

}  // namespace

Result<> check_sandbox_path(std::string_view field, std::string_view path) {
  // It must still fit once the workspace's or the home's own path is put before it.
  constexpr size_t longest = PATH_MAX - 64;
  if (path.empty()) return invalid_field(field, "is empty");
  if (path.find('\0') != std::string_view::npos) return invalid_field(field, "contains a NUL byte");
  if (path.size() > longest) return invalid_field(field, formatted("is longer than {} bytes", longest));
  return success();
}

Result<> check_pieces(const std::vector<FilePiece>& pieces) {
  for (size_t i = 0; i < pieces.size(); ++i) {
    const FilePiece& piece = pieces[i];
    const auto field = [i](const char* name) { return formatted("files[{}].{}", i, name); };
    ENTOMB_TRY(check_sandbox_path(field("path"), piece.path));
    if (piece.kind == FilePiece::Kind::other) return invalid_field(field("kind"), "must be file, folder or link");
    if (piece.kind == FilePiece::Kind::link) ENTOMB_TRY(check_sandbox_path(field("text"), piece.bytes));
    if (piece.mode > 0777) return invalid_field(field("mode"), "must be at most 511, which is 0777");
  }
  return success();
}

bool stays_beneath(const FilePiece& piece) {
  const std::vector<std::string> names = path_parts(piece.path);
  return join(names, "/") == piece.path && std::ranges::count(names, "..") == 0 &&
         piece.path.find('\0') == std::string::npos;
}

json::object to_json(const FilePiece& piece) {
  json::object object{{"kind", piece_kind_names[static_cast<size_t>(piece.kind)]}};
  put_path(object, piece.path);
  object["mode"] = piece.mode;
  object["offset"] = piece.offset;
  put_bytes(object, piece.bytes);
  return object;
}

FilePiece read_piece(const Field& field) {
  FilePiece piece{.path = field.path_bytes()};
  if (const Field kind = field["kind"]) {
    const auto* const found = std::ranges::find(piece_kind_names, kind.text());
    piece.kind = found != std::end(piece_kind_names) ? static_cast<FilePiece::Kind>(found - piece_kind_names)
                                                     : FilePiece::Kind::other;
  }
  field["mode"].read(piece.mode);
  field["offset"].read(piece.offset);
  if (field["text"] || field["base64"]) piece.bytes = field.bytes();
  return piece;
}

}  // namespace entomb
