#include "core/job/transcript.hpp"

#include <utility>

#include "core/text/text.hpp"

namespace entomb {
namespace {

// As printable(), but tabs and the ends of lines, LF and CRLF, stay as they are.
std::string printable_lines(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    size_t end = std::min(bytes.find_first_of("\t\n"), bytes.size());
    const bool is_crlf = end > 0 && bytes.substr(end - 1, 2) == "\r\n";
    if (is_crlf) --end;
    const std::string_view separator = bytes.substr(end, is_crlf ? 2 : 1);
    text.append(printable(bytes.substr(0, end))).append(separator);
    bytes.remove_prefix(end + separator.size());
  }
  return text;
}

// A job chooses where the cut falls. A part of a line could lack its mark, or say something else than the whole.
void cut_to_whole_lines(Output& output) {
  const size_t last_end = std::string_view(output.kept).substr(0, output.head).rfind('\n');
  const size_t next_end = output.kept.find('\n', output.head);
  const size_t head = last_end == std::string::npos ? 0 : last_end + 1;
  const size_t tail = next_end == std::string::npos ? output.kept.size() : next_end + 1;
  output.kept.erase(head, tail - head);
  output.head = head;
}

}  // namespace

void Transcript::add(Speaker speaker, std::string_view bytes) {
  std::string said = std::exchange(undecided(speaker), {}).append(bytes);
  const size_t decided = said.size() - (said.ends_with('\r') ? 1 : unfinished_character(said));
  undecided(speaker) = said.substr(decided);
  said.resize(decided);
  add_marked(speaker, printable_lines(said));
}

void Transcript::add_marked(Speaker speaker, std::string_view text) {
  std::string marked;
  for (const char byte : text) {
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

Output Transcript::finish() && {
  for (const Speaker speaker : {Speaker::job, Speaker::partner}) add_marked(speaker, printable(undecided(speaker)));
  Output output = std::move(capture_).finish();
  if (output.dropped() > 0) cut_to_whole_lines(output);
  return output;
}

}  // namespace entomb
