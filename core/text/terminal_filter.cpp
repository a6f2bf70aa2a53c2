#include "core/text/terminal_filter.hpp"

#include <algorithm>
#include <utility>

#include "core/text/text.hpp"

namespace entomb {
namespace {

constexpr std::string_view introducer = "\x1b[";
constexpr size_t longest_sequence = 64;

}  // namespace

std::string TerminalFilter::filter(std::string_view bytes) {
  const std::string all = std::exchange(held_, {}).append(bytes);
  std::string shown;
  for (std::string_view rest = all; !rest.empty();) {
    const size_t control = rest.find_first_of("\n\r\t\b\x1b");
    if (control == std::string_view::npos) {
      const size_t whole = rest.size() - unfinished_character(rest);
      held_ = rest.substr(whole);
      return shown + printable(rest.substr(0, whole));
    }
    shown += printable(rest.substr(0, control));
    rest.remove_prefix(control);
    size_t length = 1;
    if (rest[0] != introducer[0]) {
      shown += rest[0];
    } else {
      const size_t end = rest.starts_with(introducer) ? rest.find_first_not_of("0123456789;:", 2) : 1;
      if (end >= rest.size() && rest.size() < longest_sequence) return held_ = rest, shown;
      const bool harmless =
          end > 1 && end < std::min(rest.size(), longest_sequence) && (rest[end] == 'm' || rest[end] == 'K');
      if (harmless) length = end + 1;
      coloured_ |= harmless;
      shown += harmless ? std::string(rest.substr(0, length)) : printable(rest.substr(0, 1));
    }
    rest.remove_prefix(length);
  }
  return shown;
}

std::string TerminalFilter::finish() {
  return printable(std::exchange(held_, {})) + (std::exchange(coloured_, false) ? "\x1b[0m" : "");
}

}  // namespace entomb
