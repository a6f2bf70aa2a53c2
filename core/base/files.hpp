#pragma once

#include <fcntl.h>

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/fd.hpp"
#include "core/base/result.hpp"

// Blocking file calls. Their errors name the path, made safe for a terminal.
namespace entomb {

Result<Fd> open_at(int folder, const std::string& path, int flags, mode_t mode = 0);
Result<std::string> read_all(int fd, std::string_view name, size_t limit);
Result<std::string> read_file(const std::string& path, size_t limit = size_t{16} << 20, int folder = AT_FDCWD);
// To a file that exists, as those of the kernel do.
Result<> write_file(const std::string& path, std::string_view bytes);
Result<> write_all(int fd, std::string_view bytes, std::string_view name);

using ByteSink = std::function<Result<>(std::string_view)>;
// Hands the next `size` bytes to `sink`, a block at a time. Fewer are an error.
Result<> read_exactly(int fd, uint64_t size, const ByteSink& sink);

// The names in an open folder, sorted, without "." and "..".
Result<std::vector<std::string>> list_folder(int folder);

// `path` against the current folder. Links and ".." are left for the kernel to resolve.
std::string absolute_path(const std::string& path);

// The names in a path, without empty ones and ".".
std::vector<std::string> path_parts(std::string_view path);

// Whether the normalised `path` is `folder` or lies beneath it.
bool is_within(std::string_view path, std::string_view folder);

}  // namespace entomb
