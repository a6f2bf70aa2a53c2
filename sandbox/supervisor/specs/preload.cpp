#include "sandbox/supervisor/specs/preload.hpp"

#include <sys/mman.h>

#include "core/base/files.hpp"
#include "core/base/format.hpp"
#include "core/base/walk.hpp"
#include "core/text/text.hpp"

namespace entomb {
namespace {

class Preloader final : Walker {
 public:
  explicit Preloader(const FileAccess& file_access) : file_access_(file_access) {}

  Result<> load(const std::string& path) {
    ENTOMB_LET(const Fd found, file_access_.access.open(HostAccess::Use::preload, path, O_PATH));
    struct stat status{};
    ::fstat(found.get(), &status);
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
      return make_error(ErrorCode::system, "{} is neither a file nor a folder", quote(path));
    ENTOMB_LET(Fd opened, file_access_.access.open(HostAccess::Use::preload, path, O_RDONLY | O_NONBLOCK));
    return S_ISDIR(status.st_mode) ? walk(std::move(opened)) : load_file(opened, status);
  }

 private:
  static constexpr Size most_bytes = gibibytes(16);
  static constexpr uint64_t most_entries = 200'000;
  static constexpr size_t deepest = 256;

  // What Entomb may not read is passed over, since no job can read it either.
  Result<bool> visit(const WalkEntry& entry) override {
    ENTOMB_TRY(file_access_.go_on());
    if (++entries_ > most_entries || entry.path.size() > deepest)
      return make_error(ErrorCode::too_large, "more than {} files, or {} folders deep", most_entries, deepest);
    if (S_ISDIR(entry.status.st_mode)) return ::faccessat(entry.folder, entry.name().c_str(), R_OK | X_OK, 0) == 0;
    if (!S_ISREG(entry.status.st_mode)) return false;
    if (const auto file = open_at(entry.folder, entry.name(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK))
      ENTOMB_TRY(load_file(file.value(), entry.status));
    return false;
  }

  // readahead(2) may stop short, and does not wait. Populating a mapping does neither, and copies nothing.
  Result<> load_file(const Fd& file, const struct stat& status) {
    bytes_ += static_cast<uint64_t>(status.st_size);
    if (bytes_ > most_bytes.bytes) return make_error(ErrorCode::too_large, "more than {}", to_string(most_bytes));
    constexpr off_t step = off_t{64} << 20;
    for (off_t offset = 0; offset < status.st_size; offset += step) {
      ENTOMB_TRY(file_access_.go_on());
      const auto size = static_cast<size_t>(std::min(step, status.st_size - offset));
      void* pages = ::mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, file.get(), offset);
      if (pages == MAP_FAILED) return os_error("cannot map one of its files");
      ::munmap(pages, size);
    }
    return success();
  }

  const FileAccess& file_access_;
  uint64_t bytes_ = 0;
  uint64_t entries_ = 0;
};

}  // namespace

Result<> preload(const Request& request, const FileAccess& file_access) {
  Preloader preloader(file_access);
  for (size_t i = 0; i < request.preload.size(); ++i)
    ENTOMB_TRY(in_field(formatted("preload[{}]", i), ErrorCode::mount_failed, preloader.load(request.preload[i])));
  return success();
}

}  // namespace entomb
