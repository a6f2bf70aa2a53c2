#include "core/base/files.hpp"

#include <dirent.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

Result<Fd> open_at(int folder, const std::string& path, int flags, mode_t mode) {
  Fd fd(::openat(folder, path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode));
  if (!fd) return os_error("cannot open " + quote(path));
  return fd;
}

Result<std::string> read_all(int fd, std::string_view name, size_t limit) {
  std::string bytes;
  std::array<char, 16384> block;
  while (const ssize_t count = TEMP_FAILURE_RETRY(::read(fd, block.data(), block.size()))) {
    if (count < 0) return os_error("cannot read " + quote(name));
    bytes.append(block.data(), static_cast<size_t>(count));
    if (bytes.size() > limit) return make_error(ErrorCode::too_large, "{} is larger than {} bytes", quote(name), limit);
  }
  return bytes;
}

Result<std::string> read_file(const std::string& path, size_t limit, int folder) {
  ENTOMB_LET(const Fd file, open_at(folder, path, O_RDONLY));
  return read_all(file.get(), path, limit);
}

Result<> write_all(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd, bytes.data(), bytes.size()));
    if (count < 0) return os_error("cannot write " + quote(name));
    bytes.remove_prefix(static_cast<size_t>(count));
  }
  return success();
}

Result<> write_file(const std::string& path, std::string_view bytes) {
  ENTOMB_LET(const Fd file, open_at(AT_FDCWD, path, O_WRONLY));
  return write_all(file.get(), bytes, path);
}

Result<> read_exactly(int fd, uint64_t size, const ByteSink& sink) {
  std::array<char, size_t{64} << 10> block;
  while (size > 0) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd, block.data(), std::min<uint64_t>(size, block.size())));
    if (count < 0) return os_error("cannot read it");
    if (count == 0) return make_error(ErrorCode::system, "it shrank while it was being read");
    ENTOMB_TRY(sink({block.data(), static_cast<size_t>(count)}));
    size -= static_cast<uint64_t>(count);
  }
  return success();
}

Result<std::vector<std::string>> list_folder(int folder) {
  ENTOMB_LET(Fd own, open_at(folder, ".", O_RDONLY | O_DIRECTORY));
  DIR* const stream = ::fdopendir(own.get());
  if (stream == nullptr) return os_error("cannot list a folder");
  own.release();
  std::vector<std::string> names;
  errno = 0;
  while (const dirent* entry = ::readdir(stream)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  const int error = errno;
  ::closedir(stream);
  if (error != 0) return os_error("cannot list a folder", error);
  std::sort(names.begin(), names.end());
  return names;
}

std::string absolute_path(const std::string& path) {
  std::error_code error;
  auto absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute.string();
}

std::vector<std::string> path_parts(std::string_view path) {
  auto parts = split(path, '/');
  std::erase(parts, ".");
  return parts;
}

bool is_within(std::string_view path, std::string_view folder) {
  return folder == "/" || (path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/'));
}

}  // namespace entomb
