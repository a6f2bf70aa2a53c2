#pragma once

#include <array>

#include "core/job/capture.hpp"

namespace entomb {

// What two partners say, in order. Each line begins with its speaker's mark, and whatever a terminal or a program could
// take for the start of another line is escaped. So neither can speak as the other.
class Transcript {
 public:
  enum class Speaker : char { job = '>', partner = '<' };

  explicit Transcript(Size limit) : capture_(limit) {}

  void add(Speaker speaker, std::string_view bytes);
  // Past its limit, it keeps whole lines of the start and of the end.
  Output finish() &&;

 private:
  std::string& undecided(Speaker speaker) { return undecided_[speaker == Speaker::job ? 0 : 1]; }
  void add_marked(Speaker speaker, std::string_view text);

  Capture capture_;
  std::optional<Speaker> mid_line_;
  // Each side's last bytes, if the next ones decide whether they are escaped: a CR, or a part of a character.
  std::array<std::string, 2> undecided_;
};

}  // namespace entomb
