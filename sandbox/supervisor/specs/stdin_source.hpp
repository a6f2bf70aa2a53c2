#pragma once

#include "sandbox/supervisor/specs/file_access.hpp"
#include "sandbox/supervisor/specs/runner_writer.hpp"

namespace entomb {

// What a command's stdin is made of. Bytes and regular files become a file in the sandbox, and all else a pipe.
class StdinSource {
 public:
  // Something that the caller has opened, and the offset that it had.
  struct OwnFile {
    std::shared_ptr<const Fd> file;
    off_t offset = 0;
  };

  // Blocks, unless the request has bytes or no stdin. A file that is larger than `most_bytes` becomes a pipe.
  static Result<StdinSource> open(const Request& request, const OwnFile& own, const FileAccess& file_access,
                                  Size most_bytes);

  [[nodiscard]] wire::Stdin kind() const { return kind_; }
  [[nodiscard]] uint64_t file_size() const { return kind_ == wire::Stdin::file ? size_ : 0; }
  [[nodiscard]] bool was_too_large() const { return kind_ == wire::Stdin::pipe && size_ > 0; }
  Result<> send_file(RunnerWriter& writer) const;
  // For a pipe: what the supervisor is to feed it from.
  Fd take_stream() { return kind_ == wire::Stdin::pipe ? std::move(file_) : Fd(); }

 private:
  Result<> examine(Size most_bytes);

  wire::Stdin kind_ = wire::Stdin::none;
  Fd file_;
  uint64_t size_ = 0;
  const std::string* given_bytes_ = nullptr;  // The request's.
  std::string generated_bytes_;
};

}  // namespace entomb
