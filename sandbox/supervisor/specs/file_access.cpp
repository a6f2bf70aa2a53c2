#include "sandbox/supervisor/specs/file_access.hpp"

#include "core/base/digest.hpp"
#include "core/base/format.hpp"

namespace entomb {

Result<> FileAccess::go_on() const {
  if (stop.stop_requested()) return make_error(ErrorCode::cancelled, "the job has ended");
  return success();
}

Result<Quarantine::Opened> FileAccess::open(const Source& source) const {
  ENTOMB_TRY(go_on());
  if (const auto* stored = std::get_if<StoredFile>(&source))
    return store->open(stored->job, stored->artifact, principal);
  // Opening a FIFO must not wait for a writer.
  ENTOMB_LET(Fd file, access.open(HostAccess::Use::input, std::get<HostPath>(source).path, O_RDONLY | O_NONBLOCK));
  return Quarantine::Opened{std::move(file), {}};
}

Result<Fd> FileAccess::open_stdin(const Source& source) const {
  ENTOMB_LET(auto opened, open(source));
  if (std::holds_alternative<StoredFile>(source)) {
    const auto check_stop = [this](std::string_view) { return go_on(); };
    ENTOMB_LET(const std::string digest, read_hashed(opened.file.get(), opened.artifact.size, check_stop));
    ENTOMB_TRY(match_digest(digest, opened.artifact.digest));
    if (::lseek(opened.file.get(), 0, SEEK_SET) < 0) return os_error("cannot read it");
  }
  return std::move(opened.file);
}

}  // namespace entomb
