#pragma once

#include "core/job/capture.hpp"

namespace entomb {

// What two partners say, in order. Each line begins with its speaker's mark, so neither can speak as the other.
class Transcript {
 public:
  enum class Speaker : char { job = '>', partner = '<' };

  explicit Transcript(Size limit) : capture_(limit) {}

  void add(Speaker speaker, std::string_view bytes);
  Output finish() && { return std::move(capture_).finish(); }

 private:
  Capture capture_;
  std::optional<Speaker> mid_line_;
};

}  // namespace entomb
