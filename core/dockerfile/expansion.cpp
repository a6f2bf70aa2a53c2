#include "core/dockerfile/expansion.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "core/text/text.hpp"

namespace entomb::dockerfile {
namespace {

constexpr size_t deepest_expansion = 32;

bool is_in_variable_name(char letter) { return std::isalnum(letter & 0xff) != 0 || letter == '_'; }

// One pass over one text.
class Expansion {
 public:
  Expansion(const Expander& expander, std::string_view text, bool heeds_quotes)
      : expander_(expander), ahead_(text), heeds_quotes_(heeds_quotes) {}

  // Up to one of the `stops`, which is left ahead. A pattern keeps its escapes.
  Result<std::string> until(std::string_view stops, bool is_pattern = false) {
    std::string text;
    while (!ahead_.empty() && stops.find(ahead_[0]) == std::string_view::npos) {
      ENTOMB_LET(const std::string piece, next_piece(is_pattern));
      ENTOMB_TRY(expander_.allowance.spend(piece.size()));
      text += piece;
    }
    if (ahead_.empty() && !stops.empty()) return mistake("a ${{ has no }}");
    return text;
  }

 private:
  char take() {
    const char letter = ahead_[0];
    ahead_.remove_prefix(1);
    return letter;
  }

  bool skip(char letter) { return ahead_.starts_with(letter) && take() == letter; }

  Result<std::string> next_piece(bool is_pattern) {
    const char letter = take();
    if (letter == '$') return variable();
    if (heeds_quotes_ && letter == '"') return in_double_quotes();
    if (heeds_quotes_ && letter == '\'') return in_single_quotes();
    if (letter != expander_.escape) return std::string(1, letter);
    if (!heeds_quotes_ && !is_pattern) return escaped_among("$");
    if (ahead_.empty()) return std::string();
    return std::string(is_pattern ? "\\" : "") + take();
  }

  // After an escape, which stands for itself before any other letter.
  std::string escaped_among(std::string_view letters) {
    const bool escapes =
        !ahead_.empty() && (ahead_[0] == expander_.escape || letters.find(ahead_[0]) != std::string_view::npos);
    return {escapes ? take() : expander_.escape};
  }

  Result<std::string> in_single_quotes() {
    const size_t end = ahead_.find('\'');
    if (end == std::string_view::npos) return mistake("a ' is not closed");
    return std::string(std::exchange(ahead_, ahead_.substr(end + 1)).substr(0, end));
  }

  Result<std::string> in_double_quotes() {
    std::string text;
    while (!skip('"')) {
      if (ahead_.empty()) return mistake("a \" is not closed");
      const char letter = take();
      if (letter == '$') {
        ENTOMB_LET(const std::string value, variable());
        text += value;
      } else {
        text += letter == expander_.escape ? escaped_among("\"$") : std::string(1, letter);
      }
    }
    return text;
  }

  // As in a shell, a name that begins with a digit has only digits, and a few marks are names too.
  std::string take_name() {
    if (ahead_.empty()) return {};
    if (std::string_view("@*#?-$!").find(ahead_[0]) != std::string_view::npos) return {take()};
    const bool is_number = std::isdigit(ahead_[0] & 0xff) != 0;
    std::string name;
    while (!ahead_.empty() && (is_number ? std::isdigit(ahead_[0] & 0xff) != 0 : is_in_variable_name(ahead_[0])))
      name += take();
    return name;
  }

  // After a $.
  Result<std::string> variable() {
    const bool has_braces = skip('{');
    const std::string name = take_name();
    if (name.empty()) return has_braces ? Result<std::string>(mistake("a ${{ has no name")) : std::string("$");
    const auto found = expander_.variables.find(name);
    const bool is_set = found != expander_.variables.end();
    std::string value = is_set ? found->second : "";
    ENTOMB_TRY(expander_.allowance.spend(value.size()));
    if (!has_braces || skip('}')) return value;
    if (ahead_.empty()) return mistake("a ${{ has no }}");
    if (++depth_ > deepest_expansion) return mistake("${{...}} is nested more than {} deep", deepest_expansion);
    Result<std::string> changed = modified(name, value, is_set);
    --depth_;
    skip('}');
    return changed;
  }

  Result<std::string> modified(const std::string& name, const std::string& value, bool is_set) {
    if (skip('/')) return replaced(value);
    for (const char side : {'#', '%'}) {
      if (skip(side)) return trimmed(value, side == '#', skip(side));
    }
    const bool has_value = skip(':') ? !value.empty() : is_set;
    const char modifier = ahead_.empty() ? '}' : take();
    if (modifier != '-' && modifier != '+' && modifier != '?')
      return mistake("${{{}...}} has a form that Dockerfiles do not have", name);
    ENTOMB_LET(std::string word, until("}"));
    if (modifier == '+') return has_value ? word : "";
    if (has_value) return value;
    if (modifier == '-') return word;
    return mistake("{} has no value{}", name, word.empty() ? "" : ": " + quote(word));
  }

  Result<bool> matches(const std::string& pattern, std::string_view text) const {
    ENTOMB_TRY(expander_.allowance.spend((text.size() + 1) * (pattern.size() + 1)));
    return ::fnmatch(pattern.c_str(), std::string(text).c_str(), 0) == 0;
  }

  Result<std::string> trimmed(std::string_view value, bool at_start, bool longest) {
    ENTOMB_LET(const std::string pattern, until("}", true));
    for (size_t i = 0; i <= value.size(); ++i) {
      const size_t size = longest ? value.size() - i : i;
      ENTOMB_LET(const bool is_match, matches(pattern, value.substr(at_start ? 0 : value.size() - size, size)));
      if (is_match) return std::string(value.substr(at_start ? size : 0, value.size() - size));
    }
    return std::string(value);
  }

  // The length of the longest start that matches, or 0.
  Result<size_t> longest_match(const std::string& pattern, std::string_view text) const {
    const bool has_star = pattern.find('*') != std::string::npos;
    for (size_t size = has_star ? text.size() : std::min(text.size(), pattern.size()); size > 0; --size) {
      ENTOMB_LET(const bool is_match, matches(pattern, text.substr(0, size)));
      if (is_match) return size;
    }
    return size_t{0};
  }

  Result<std::string> replaced(std::string_view value) {
    const bool replaces_all = skip('/');
    ENTOMB_LET(const std::string pattern, until("/}", true));
    skip('/');
    ENTOMB_LET(const std::string replacement, until("}"));
    std::string text;
    while (!value.empty()) {
      ENTOMB_LET(const size_t size, longest_match(pattern, value));
      ENTOMB_TRY(expander_.allowance.spend(size > 0 ? replacement.size() : 1));
      text += size > 0 ? replacement : value.substr(0, 1);
      value.remove_prefix(std::max<size_t>(size, 1));
      if (size > 0 && !replaces_all) break;
    }
    return text.append(value);
  }

  const Expander& expander_;
  std::string_view ahead_;
  bool heeds_quotes_;
  size_t depth_ = 0;
};

}  // namespace

Result<std::string> Expander::word(std::string_view text) const { return Expansion(*this, text, true).until(""); }

Result<std::string> Expander::heredoc(std::string_view text) const {
  const Expander with_backslash{variables, '\\', allowance};
  return Expansion(with_backslash, text, false).until("");
}

}  // namespace entomb::dockerfile
