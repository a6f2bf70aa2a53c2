#include "core/job/transcript.hpp"

namespace entomb {

void Transcript::add(Speaker speaker, std::string_view bytes) {
  std::string marked;
  for (const char byte : bytes) {
    if (mid_line_ != speaker) {
      if (mid_line_) marked += '\n';
      marked += static_cast<char>(speaker);
      mid_line_ = speaker;
    }
    marked += byte;
    if (byte == '\n') mid_line_.reset();
  }
  capture_.add(marked);
}

}  // namespace entomb
