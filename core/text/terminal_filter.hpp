#pragma once

#include <string>
#include <string_view>

namespace entomb {

// Makes a job's output safe to show on a terminal. Text, line breaks, tabs, colours and erasing to the end of the line
// pass. Every other control, such as one that sets the clipboard or makes the terminal type a reply, becomes \xNN.
class TerminalFilter {
 public:
  // Holds back a character or a sequence that `bytes` ends in the middle of.
  std::string filter(std::string_view bytes);
  // What was held back, and a reset if colours were used.
  std::string finish();

 private:
  std::string held_;
  bool coloured_ = false;
};

}  // namespace entomb
