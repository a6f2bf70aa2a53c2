#include "core/store/piece_sender.hpp"

#include <algorithm>
#include <climits>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/job/request.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

// As JSON, text can take six times its size. A batch of under twice this still fits a server's message.
constexpr size_t usual_batch_bytes = size_t{1} << 20;
constexpr size_t bytes_around_a_piece = 100;

}  // namespace

PieceSender::PieceSender(Put put, const std::vector<std::string>& exclude) : put_(std::move(put)) {
  for (const std::string& pattern : exclude) exclude_.push_back(Glob::at_any_depth(pattern));
}

Result<> PieceSender::add(FilePiece piece) {
  batch_bytes_ += bytes_around_a_piece + piece.path.size() + piece.bytes.size();
  batch_.push_back(std::move(piece));
  return batch_bytes_ < usual_batch_bytes ? success() : finish();
}

Result<> PieceSender::finish() {
  if (batch_.empty()) return success();
  batch_bytes_ = 0;
  ENTOMB_TRY(check_pieces(batch_));
  return put_(std::exchange(batch_, {}));
}

Result<> PieceSender::send_bytes(std::string_view bytes, const std::string& to) {
  for (size_t offset = 0; offset == 0 || offset < bytes.size(); offset += usual_batch_bytes)
    ENTOMB_TRY(add({.path = to, .offset = offset, .bytes = std::string(bytes.substr(offset, usual_batch_bytes))}));
  return success();
}

Result<> PieceSender::send_stream(int source, const std::string& to, uint64_t mode) {
  std::array<char, 65536> block;
  FilePiece piece{.path = to, .mode = mode};
  while (const ssize_t count = TEMP_FAILURE_RETRY(::read(source, block.data(), block.size()))) {
    if (count < 0) return os_error("cannot read what is to be " + quote(to));
    piece.bytes.append(block.data(), static_cast<size_t>(count));
    if (piece.bytes.size() < usual_batch_bytes) continue;
    const uint64_t next = piece.offset + piece.bytes.size();
    ENTOMB_TRY(add(std::exchange(piece, {.path = to, .offset = next})));
  }
  return piece.offset > 0 && piece.bytes.empty() ? success() : add(std::move(piece));
}

Result<> PieceSender::send_path(const std::string& path, const std::optional<std::string>& to) {
  ENTOMB_LET(Fd source, open_at(AT_FDCWD, path, O_RDONLY));
  struct stat status{};
  if (::fstat(source.get(), &status) < 0) return os_error("cannot examine " + quote(path));
  target_ = target_of(Input{HostPath{path}, to});
  if (S_ISDIR(status.st_mode)) {
    ENTOMB_TRY(add({.kind = FilePiece::Kind::folder, .path = target_}));
    return walk(std::move(source));
  }
  if (to && (to->ends_with('/') || target_ == workspace_path || target_ == home_path))
    target_ += "/" + path_parts(path).back();
  return send_stream(source.get(), target_, S_ISREG(status.st_mode) ? status.st_mode & 0777 : 0);
}

Result<bool> PieceSender::visit(const WalkEntry& entry) {
  if (std::ranges::any_of(exclude_, [&](const Glob& glob) { return glob.match(entry.path) == Glob::Match::yes; }))
    return false;
  const std::string name = join(entry.path, "/");
  const std::string to = target_ + "/" + name;
  ENTOMB_TRY(check_sandbox_path(quote(name), to));
  const mode_t mode = entry.status.st_mode;
  if (S_ISDIR(mode)) {
    ENTOMB_TRY(add({.kind = FilePiece::Kind::folder, .path = to}));
  } else if (S_ISLNK(mode)) {
    std::array<char, PATH_MAX> link;
    const ssize_t size = ::readlinkat(entry.folder, entry.name().c_str(), link.data(), link.size());
    if (size < 0) return os_error("cannot read the link " + quote(name));
    ENTOMB_TRY(add({.kind = FilePiece::Kind::link, .path = to, .bytes = {link.data(), static_cast<size_t>(size)}}));
  } else if (S_ISREG(mode)) {
    ENTOMB_LET(const Fd file, open_at(entry.folder, entry.name(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    ENTOMB_TRY(send_stream(file.get(), to, mode & 0777));
  } else {
    left_out_.push_back(name);
  }
  return S_ISDIR(mode);
}

}  // namespace entomb
