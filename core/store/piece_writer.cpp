#include "core/store/piece_writer.hpp"

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/request.hpp"
#include "core/text/text.hpp"

namespace entomb {

PieceWriter::PieceWriter(Destination to, const std::string& asked) : to_(std::move(to)) {
  const std::string whole = job_path(asked);
  own_name_ = whole.substr(whole.rfind('/') + 1);
  const std::string last_typed = asked.substr(asked.rfind('/') + 1);
  wants_contents_ = last_typed.empty() || last_typed == "." || last_typed == ".." || asked == "~";
}

Result<> PieceWriter::write(const FilePiece& piece) {
  if (!stays_beneath(piece))
    return make_error(ErrorCode::transfer_failed, "the name {} is not allowed", quote(piece.path));
  if (!root_) {
    ENTOMB_LET(root_, to_.open(ErrorCode::transfer_failed));
  }
  if (piece.kind == FilePiece::Kind::link || piece.kind == FilePiece::Kind::other) {
    left_out_.push_back(piece.path);
    return success();
  }
  // The sandbox decides whether a name is a file or a folder, so that must not decide which names it can write.
  const bool is_lone_file = piece.path.empty() && piece.kind == FilePiece::Kind::file;
  const std::string path = is_lone_file ? own_name_ : wants_contents_ ? piece.path : own_name_ + "/" + piece.path;
  return in_field("cannot write " + quote(path), ErrorCode::transfer_failed, write_at(path_parts(path), piece));
}

Result<> PieceWriter::write_at(std::vector<std::string> names, const FilePiece& piece) {
  if (piece.kind == FilePiece::Kind::folder) {
    ENTOMB_TRY(open_beneath(root_.get(), names, true, ErrorCode::transfer_failed));
    return success();
  }
  if (piece.offset == 0 && !names.empty()) {
    const std::string name = std::move(names.back());
    names.pop_back();
    ENTOMB_LET(const Fd folder, open_beneath(root_.get(), names, true, ErrorCode::transfer_failed));
    if (to_.overwrite) ::unlinkat(folder.get(), name.c_str(), 0);
    file_.reset(::openat(folder.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         (piece.mode & 0100) != 0 ? 0777 : 0666));
    if (!file_ && errno == EEXIST && !to_.overwrite)
      return make_error(ErrorCode::transfer_failed, "something is in the way")
          .with_fix("pass --overwrite to replace it");
    if (!file_) return os_error("cannot make it");
    ++files_written_;
  }
  return write_all(file_.get(), piece.bytes, "it");
}

Result<> expect_one_file(const FilePiece& piece, const std::string& asked) {
  if (piece.kind == FilePiece::Kind::file && piece.path.empty()) return success();
  return make_error(ErrorCode::transfer_failed, "{} is a folder", quote(asked));
}

}  // namespace entomb
