#pragma once

#include <string>
#include <string_view>

#include "core/job/job_result.hpp"

namespace entomb {

// Keeps the first and the last half of `limit` bytes of a stream. It holds no more memory than it was given bytes.
class Capture {
 public:
  explicit Capture(Size limit) : limit_(limit.bytes), head_size_(limit_ - limit_ / 2) {}

  void add(std::string_view bytes);
  [[nodiscard]] uint64_t total() const { return total_; }
  [[nodiscard]] bool overflowed() const { return total_ > limit_; }

  // Where text is cut, the cut moves to character boundaries.
  Output finish() &&;

 private:
  size_t limit_;
  size_t head_size_;
  std::string kept_;  // Once full, the part after the head is a ring.
  size_t oldest_ = 0;
  uint64_t total_ = 0;
};

}  // namespace entomb
