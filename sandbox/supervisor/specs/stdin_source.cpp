#include "sandbox/supervisor/specs/stdin_source.hpp"

#include <sys/stat.h>

#include "core/base/files.hpp"
#include "sandbox/supervisor/specs/inputs.hpp"

namespace entomb {

Result<StdinSource> StdinSource::open(const Request& request, const OwnFile& own, const FileAccess& file_access,
                                      Size most_bytes) {
  StdinSource source;
  if (own.file) {
    source.file_.reset(::fcntl(own.file->get(), F_DUPFD_CLOEXEC, 0));
    if (::lseek(source.file_.get(), own.offset, SEEK_SET) < 0) return os_error("cannot read it");
  } else if (!request.standard_input) {
    return source;
  } else if (const auto* bytes = std::get_if<Bytes>(&*request.standard_input)) {
    source.kind_ = wire::Stdin::file;
    source.given_bytes_ = &bytes->data;
    source.size_ = bytes->data.size();
    return source;
  } else {
    ENTOMB_LET(source.file_, file_access.open_stdin(*request.standard_input));
  }
  ENTOMB_TRY(source.examine(most_bytes));
  return source;
}

Result<> StdinSource::examine(Size most_bytes) {
  struct stat status{};
  if (::fstat(file_.get(), &status) < 0) return os_error("cannot examine it");
  kind_ = wire::Stdin::pipe;
  if (!S_ISREG(status.st_mode)) return success();
  if (may_be_generated(status)) {
    ENTOMB_LET(generated_bytes_, read_all(file_.get(), "stdin", most_generated_bytes));
    file_.reset();
    size_ = generated_bytes_.size();
  } else {
    size_ = static_cast<uint64_t>(std::max<off_t>(status.st_size - ::lseek(file_.get(), 0, SEEK_CUR), 0));
  }
  if (!file_ || size_ <= most_bytes.bytes) kind_ = wire::Stdin::file;
  return success();
}

Result<> StdinSource::send_file(RunnerWriter& writer) const {
  if (kind_ != wire::Stdin::file) return success();
  if (file_) return writer.copy(file_.get(), size_, {});
  return writer.write(given_bytes_ != nullptr ? *given_bytes_ : generated_bytes_);
}

}  // namespace entomb
