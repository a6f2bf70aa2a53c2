#include "core/text/words.hpp"

#include <utility>

namespace entomb {

std::optional<std::vector<std::string>> split_words(std::string_view text) {
  const auto is_one_of = [](char character, std::string_view set) { return set.find(character) != set.npos; };
  std::vector<std::string> words;
  bool in_word = false;
  char open_quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char character = text[at];
    if (open_quote == 0 && is_one_of(character, " \t\n")) {
      in_word = false;
      continue;
    }
    const bool escapes = character == '\\' && open_quote != '\'';
    if (escapes && ++at == text.size()) return std::nullopt;
    if (escapes && text[at] == '\n') continue;
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (escapes) {
      if (open_quote == '"' && !is_one_of(text[at], "$`\"\\")) words.back() += '\\';
      words.back() += text[at];
    } else if (open_quote == 0 ? is_one_of(character, "'\"") : character == open_quote) {
      open_quote = open_quote == 0 ? character : '\0';
    } else {
      words.back() += character;
    }
  }
  if (open_quote != 0) return std::nullopt;
  return words;
}

}  // namespace entomb
