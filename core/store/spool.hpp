#pragma once

#include "core/base/digest.hpp"
#include "core/store/quarantine.hpp"

namespace entomb {

// A file that goes into quarantine while it is still being produced. One thread adds bytes without blocking, and
// others write them out. Destroying it blocks, and leaves nothing unless finish() has handed the file on.
class Spool {
 public:
  struct Finished {
    Quarantine::Intake intake;  // Holds the file.
    uint64_t size;
    std::string digest;
  };

  explicit Spool(Quarantine& store) : store_(store) {}

  void add(std::string_view bytes);
  // Bytes that are still to be written.
  [[nodiscard]] size_t backlog() const;
  // These block. After a failure, flush() drops the bytes and finish() tells the cause.
  void flush();
  Result<Finished> finish();

 private:
  Result<> write(std::string_view bytes);

  Quarantine& store_;
  mutable std::mutex adding_;  // Guards `unwritten_`.
  std::string unwritten_;
  std::mutex writing_;  // Guards the rest.
  std::optional<Quarantine::Intake> intake_;
  Fd file_;
  Sha256 hash_;
  uint64_t size_ = 0;
  Result<> outcome_ = success();
};

}  // namespace entomb
