#include "sandbox/runner/transfer.hpp"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "sandbox/system/mounting.hpp"

namespace entomb::launcher {
namespace {

using PieceKind = wire::Piece::Kind;
using WholePath = std::array<char, PATH_MAX>;

// Opening a FIFO must not wait for its other end. The runner's own files in /proc show a copy of init's memory.
Try<Fd> open_plainly(Step step, int folder, const char* name, int flags, struct stat& status) {
  ENTOMB_LET(Fd file, open_file(step, folder, name, flags | O_NONBLOCK | O_NOCTTY));
  struct statfs file_system{};
  ENTOMB_TRY(check(step, ::fstat(file.get(), &status) | ::fstatfs(file.get(), &file_system)));
  const bool is_plain = S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
  if (!is_plain || file_system.f_type == PROC_SUPER_MAGIC) return Failure{step, ENXIO};
  return file;
}

Try<> read_path(RunnerStream& stream, uint64_t size, WholePath& path) {
  if (size >= path.size()) return Failure{Step::put, ENAMETOOLONG};
  path[size] = '\0';
  return stream.read(path.data(), size);
}

// Makes the folders above `path`, and takes away what has its name. Returns the mode for a file that takes its place.
Try<mode_t> clear_place(WholePath& path) {
  struct stat present{};
  if (::lstat(path.data(), &present) == 0) {
    ENTOMB_TRY(check(Step::put, ::unlink(path.data())));
    return S_ISREG(present.st_mode) ? present.st_mode : mode_t{0644};
  }
  char* const slash = std::strrchr(path.data(), '/');
  if (slash != path.data()) {
    *slash = '\0';
    ENTOMB_TRY(make_path(Step::put, path.data(), true));
    *slash = '/';
  }
  return mode_t{0644};
}

Try<> put_folder(const WholePath& path) {
  ENTOMB_TRY(make_path(Step::put, path.data(), true));
  ENTOMB_TRY(open_file(Step::put, AT_FDCWD, path.data(), O_PATH | O_DIRECTORY));
  return success();
}

Try<> put_link(RunnerStream& stream, const wire::Piece& piece, WholePath& path) {
  WholePath target;
  ENTOMB_TRY(read_path(stream, piece.size, target));
  ENTOMB_TRY(clear_place(path));
  return check(Step::put, ::symlink(target.data(), path.data()));
}

Try<Fd> open_for_piece(const wire::Piece& piece, WholePath& path) {
  if (piece.offset == 0) {
    ENTOMB_LET(const mode_t earlier_mode, clear_place(path));
    const mode_t mode = (piece.mode != 0 ? piece.mode : earlier_mode) & 0777;
    return own(Step::put, ::open(path.data(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  }
  struct stat status{};
  ENTOMB_LET(Fd file, open_plainly(Step::put, AT_FDCWD, path.data(), O_WRONLY | O_APPEND | O_NOFOLLOW, status));
  if (static_cast<uint64_t>(status.st_size) != piece.offset) return Failure{Step::put, ESPIPE};
  return file;
}

Try<> put_piece(RunnerStream& stream) {
  wire::Piece piece;
  WholePath path;
  ENTOMB_TRY(stream.read(&piece, sizeof piece));
  ENTOMB_TRY(read_path(stream, piece.path_size, path));
  require(path[0] == '/');
  if (piece.kind == PieceKind::folder) return put_folder(path);
  if (piece.kind == PieceKind::link) return put_link(stream, piece, path);
  ENTOMB_LET(const Fd file, open_for_piece(piece, path));
  return stream.copy_to(file.get(), piece.size);
}

// Untouched until it is needed.
std::array<char, wire::Piece::most_printed_bytes> printed_bytes;

class PiecePrinter {
 public:
  explicit PiecePrinter(const wire::CommandSpec& spec) : bytes_left_(spec.most_bytes), files_left_(spec.most_files) {}

  // `flags` say whether a link is followed.
  Try<> print_tree(int folder, const char* name, int flags, size_t depth) {
    struct stat status{};
    ENTOMB_LET(const Fd file, open_plainly(Step::get, folder, name, O_RDONLY | flags, status));
    if (S_ISREG(status.st_mode)) return print_file(file, status);
    if (depth == wire::Piece::deepest) return Failure{Step::get, ENAMETOOLONG};
    ENTOMB_TRY(print({.kind = PieceKind::folder, .mode = status.st_mode & 0777}));
    alignas(dirent) std::array<char, 1024> entries;
    while (const ssize_t size = ::syscall(SYS_getdents64, file.get(), entries.data(), entries.size())) {
      ENTOMB_TRY(check(Step::get, size));
      for (ssize_t at = 0; at < size;) {
        const auto* entry = reinterpret_cast<const dirent*>(entries.data() + at);
        ENTOMB_TRY(print_entry(file.get(), entry->d_name, depth));
        at += entry->d_reclen;
      }
    }
    return success();
  }

  // After a failure, this is where it happened.
  [[nodiscard]] std::string_view path() const { return {path_.data(), path_size_}; }

 private:
  Try<> print_entry(int folder, const char* entry, size_t depth) {
    const std::string_view name = entry;
    if (name == "." || name == "..") return success();
    const size_t parent_size = path_size_;
    if (path_size_ + 1 + name.size() >= path_.size()) return Failure{Step::get, ENAMETOOLONG};
    if (path_size_ > 0) path_[path_size_++] = '/';
    std::ranges::copy(name, &path_[path_size_]);
    path_size_ += name.size();
    if (files_left_-- == 0) return Failure{Step::get, EFBIG};
    // One that has just been deleted is left out.
    if (const auto printed = print_by_kind(folder, entry, depth); !printed && printed.error().error != ENOENT)
      return printed;
    path_size_ = parent_size;
    return success();
  }

  Try<> print_by_kind(int folder, const char* name, size_t depth) {
    struct stat status{};
    ENTOMB_TRY(check(Step::get, ::fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW)));
    if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) return print_tree(folder, name, O_NOFOLLOW, depth + 1);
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

  uint64_t bytes_left_;
  uint64_t files_left_;
  WholePath path_;
  size_t path_size_ = 0;
};

}  // namespace

Try<> put_pieces(RunnerStream& stream, uint64_t count) {
  for (uint64_t i = 0; i < count; ++i) {
    if (const auto put = put_piece(stream); !put) return for_item(i, Failure{Step::put, put.error().error});
  }
  return success();
}

Try<> print_pieces(const char* path, const wire::CommandSpec& spec, wire::FailedPath& failed_path) {
  PiecePrinter printer(spec);
  const Try<> printed = printer.print_tree(AT_FDCWD, path, 0, 0);
  if (!printed)
    std::copy_n(printer.path().begin(), std::min(printer.path().size(), failed_path.size()), failed_path.begin());
  return printed;
}

}  // namespace entomb::launcher
