#pragma once

#include <string>
#include <vector>

#include "core/base/format.hpp"

// Reads a Dockerfile's text, which is hostile, into instructions. Nothing is expanded yet.
namespace entomb::dockerfile {

constexpr size_t longest_file = size_t{1} << 20;
constexpr size_t most_instructions = 2000;

struct Heredoc {
  std::string name;
  std::string content;       // With <<-, it has lost its leading tabs already.
  bool is_expanded = false;  // Its name had no quotes.
};

struct Instruction {
  // The last value of a flag, or null.
  [[nodiscard]] const std::string* flag(std::string_view name) const;
  // On one line, and safe to print.
  [[nodiscard]] std::string summary() const;

  size_t line = 0;
  std::string keyword;                                     // In capitals.
  std::vector<std::pair<std::string, std::string>> flags;  // Without their dashes. One with no value has "true".
  std::string rest;                                        // What follows the flags.
  bool is_list = false;                                    // `rest` is a JSON list, whose items are the words.
  std::vector<std::string> words;                          // Of any other `rest`, they keep their quotes.
  std::vector<Heredoc> heredocs;                           // Their markers are not among the words.
  std::string text;                                        // All of its first line, with the continuations.
};

struct Dockerfile {
  char escape = '\\';
  std::vector<Instruction> instructions;
};

// It refuses instructions and flags that Entomb does not know or support. An error begins with "line N: ".
Result<Dockerfile> parse(std::string_view text);

// Splits at white space that is not quoted or escaped.
std::vector<std::string> split_words(std::string_view text, char escape);
std::string in_lower_case(std::string_view text);

template <class... Args>
Error mistake(fmt::format_string<Args...> message, Args&&... args) {
  return make_error(ErrorCode::build_failed, message, std::forward<Args>(args)...);
}

template <class T>
Result<T> at_line(size_t line, Result<T> result) {
  if (result || result.error().field.starts_with("line ")) return result;
  Error error = std::move(result.error());
  error.field.clear();
  return error.with_field(formatted("line {}", line));
}

}  // namespace entomb::dockerfile
