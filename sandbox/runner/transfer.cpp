#include "sandbox/runner/transfer.hpp"

#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "sandbox/runner/transfer_paths.hpp"
#include "sandbox/system/folder.hpp"

namespace entomb::launcher {
namespace {

using PieceKind = wire::Piece::Kind;
using WholePath = std::array<char, PATH_MAX>;

Try<> read_path(RunnerStream& stream, uint64_t size, WholePath& path) {
  if (size >= path.size()) return Failure{Step::put, ENAMETOOLONG};
  path[size] = '\0';
  return stream.read(path.data(), size);
}

// Takes away what has the name. Returns the mode for a file that takes its place.
Try<mode_t> clear_place(const Paths::Place& place) {
  struct stat present{};
  if (::fstatat(place.folder.get(), place.name, &present, AT_SYMLINK_NOFOLLOW) < 0) return mode_t{0644};
  ENTOMB_TRY(check(Step::put, ::unlinkat(place.folder.get(), place.name, 0)));
  return S_ISREG(present.st_mode) ? present.st_mode : mode_t{0644};
}

Try<> put_folder(const Paths& paths, const Paths::Place& place, const GivenLog& given) {
  ENTOMB_TRY(paths.make_folder(place, given));
  ENTOMB_TRY(paths.open(place.folder.get(), place.name, O_PATH | O_DIRECTORY));
  return success();
}

Try<> put_link(RunnerStream& stream, const wire::Piece& piece, const Paths::Place& place, const GivenLog& given) {
  WholePath target;
  ENTOMB_TRY(read_path(stream, piece.size, target));
  ENTOMB_TRY(clear_place(place));
  ENTOMB_TRY(check(Step::put, ::symlinkat(target.data(), place.folder.get(), place.name)));
  return given.note_link(place.folder.get(), place.name);
}

Try<Fd> open_for_piece(const Paths& paths, const wire::Piece& piece, const Paths::Place& place) {
  if (piece.offset == 0) {
    ENTOMB_LET(const mode_t earlier_mode, clear_place(place));
    const mode_t mode = (piece.mode != 0 ? piece.mode : earlier_mode) & 0777;
    return own(Step::put, ::openat(place.folder.get(), place.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  }
  struct stat status{};
  ENTOMB_LET(Fd file, paths.open_plainly(place.folder.get(), place.name, O_WRONLY | O_APPEND | O_NOFOLLOW, status));
  if (static_cast<uint64_t>(status.st_size) != piece.offset) return Failure{Step::put, ESPIPE};
  return file;
}

Try<> put_piece(const Paths& paths, RunnerStream& stream, const GivenLog& given) {
  wire::Piece piece;
  WholePath path;
  ENTOMB_TRY(stream.read(&piece, sizeof piece));
  ENTOMB_TRY(read_path(stream, piece.path_size, path));
  ENTOMB_LET(const Paths::Place place, paths.find_place(path.data(), piece.offset == 0 ? &given : nullptr));
  if (piece.kind == PieceKind::folder) return put_folder(paths, place, given);
  if (piece.kind == PieceKind::link) return put_link(stream, piece, place, given);
  ENTOMB_LET(const Fd file, open_for_piece(paths, piece, place));
  ENTOMB_TRY(given.note_unwritten_file(place.folder.get(), place.name, file));
  // What a failed put leaves is a given file too.
  const Try<> copied = stream.copy_to(file.get(), piece.size);
  ENTOMB_TRY(given.note_file(place.folder.get(), place.name, file));
  return copied;
}

// Untouched until it is needed.
std::array<char, wire::Piece::most_printed_bytes> printed_bytes;

class PiecePrinter {
 public:
  explicit PiecePrinter(const wire::CommandSpec& spec)
      : paths_(Step::get, spec.confined), bytes_left_(spec.most_bytes), files_left_(spec.most_files) {}

  Try<> print_path(char* path) {
    ENTOMB_LET(const Paths::Place place, paths_.find_place(path));
    return print_path(place.folder.get(), place.name, 0, 0);
  }

  // `flags` say whether a link is followed.
  Try<> print_path(int folder, const char* name, int flags, size_t depth) {
    struct stat status{};
    ENTOMB_LET(const Fd file, paths_.open_plainly(folder, name, O_RDONLY | flags, status));
    if (S_ISREG(status.st_mode)) return print_file(file, status);
    if (depth == wire::Piece::deepest) return Failure{Step::get, ENAMETOOLONG};
    ENTOMB_TRY(print({.kind = PieceKind::folder, .mode = status.st_mode & 0777}));
    return for_each_name(Step::get, file.get(),
                         [&](const char* entry) { return print_entry(file.get(), entry, depth); });
  }

  // After a failure, this is where it happened.
  [[nodiscard]] std::string_view path() const { return {path_.data(), path_size_}; }

 private:
  Try<> print_entry(int folder, const char* entry, size_t depth) {
    const std::string_view name = entry;
    const size_t parent_size = path_size_;
    if (path_size_ + 1 + name.size() >= path_.size()) return Failure{Step::get, ENAMETOOLONG};
    if (path_size_ > 0) path_[path_size_++] = '/';
    std::ranges::copy(name, &path_[path_size_]);
    path_size_ += name.size();
    if (files_left_-- == 0) return Failure{Step::get, EFBIG};
    // One that has just been deleted is left out, and so is a mount that a confined get may not enter.
    const auto printed = print_by_kind(folder, entry, depth);
    if (!printed && printed.error().error != ENOENT && printed.error().error != EXDEV) return printed;
    path_size_ = parent_size;
    return success();
  }

  Try<> print_by_kind(int folder, const char* name, size_t depth) {
    struct stat status{};
    ENTOMB_TRY(check(Step::get, ::fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW)));
    if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) return print_path(folder, name, O_NOFOLLOW, depth + 1);
    if (!S_ISLNK(status.st_mode)) return print({.kind = PieceKind::other});
    const ssize_t size = ::readlinkat(folder, name, printed_bytes.data(), PATH_MAX);
    ENTOMB_TRY(check(Step::get, size));
    return print({.kind = PieceKind::link, .size = static_cast<uint64_t>(size)});
  }

  // No more than the file held when it was opened, so that one which keeps growing has an end.
  Try<> print_file(const Fd& file, const struct stat& status) {
    const auto size = static_cast<uint64_t>(status.st_size);
    if (size > bytes_left_) return Failure{Step::get, EFBIG};
    bytes_left_ -= size;
    for (wire::Piece piece{.mode = status.st_mode & 0777};; piece.offset += piece.size) {
      const ssize_t count =
          ::read(file.get(), printed_bytes.data(), std::min<uint64_t>(size - piece.offset, printed_bytes.size()));
      ENTOMB_TRY(check(Step::get, count));
      piece.size = static_cast<uint64_t>(count);
      if (count > 0 || piece.offset == 0) ENTOMB_TRY(print(piece));
      if (count == 0) return success();
    }
  }

  // A write to a blocking pipe is whole, unless the runner is stopped in the middle of it.
  Try<> print(wire::Piece piece) {
    piece.path_size = path_size_;
    std::array<iovec, 3> parts{
        {{&piece, sizeof piece}, {path_.data(), path_size_}, {printed_bytes.data(), piece.size}}};
    const ssize_t written = ::writev(STDOUT_FILENO, parts.data(), parts.size());
    ENTOMB_TRY(check(Step::get, written));
    if (static_cast<size_t>(written) != sizeof piece + path_size_ + piece.size) return Failure{Step::get, EINTR};
    return success();
  }

  Paths paths_;
  uint64_t bytes_left_;
  uint64_t files_left_;
  WholePath path_;
  size_t path_size_ = 0;
};

}  // namespace

Try<> put_pieces(RunnerStream& stream, const wire::CommandSpec& spec, const GivenLog& given) {
  const Paths paths(Step::put, spec.confined);
  for (uint64_t i = 0; i < spec.piece_count; ++i) {
    if (const auto put = put_piece(paths, stream, given); !put)
      return for_item(i, Failure{Step::put, put.error().error});
  }
  return success();
}

Try<> print_pieces(char* path, const wire::CommandSpec& spec, wire::FailedPath& failed_path) {
  PiecePrinter printer(spec);
  const Try<> printed = printer.print_path(path);
  if (!printed)
    std::copy_n(printer.path().begin(), std::min(printer.path().size(), failed_path.size()), failed_path.begin());
  return printed;
}

}  // namespace entomb::launcher
