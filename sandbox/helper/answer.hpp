#pragma once

#include "core/job/job_result.hpp"
#include "sandbox/git/git_remote.hpp"

namespace entomb {

// What a helper printed on stdout. Every helper answers in lines of "WORD VALUE", and three words are common to all:
//
//   warning TEXT   for the user, even if the helper succeeds
//   error CAUSE    why it failed
//   fix ADVICE     what to do about the error before it
//
// A helper reads hostile data, so its answer may be any bytes. Its `limits.output` bounds the values.
class HelperAnswer {
 public:
  static constexpr size_t longest_message = 700;  // In bytes, before they are made printable.
  static constexpr size_t most_warnings = 32;

  // The credential is concealed in all messages, since a server may repeat what it was sent.
  explicit HelperAnswer(const Output& printed, const Credential& credential = {});

  // Values are not safe to print.
  [[nodiscard]] const std::vector<std::string>& values(const std::string& word) const;
  [[nodiscard]] bool has(const std::string& word) const { return !values(word).empty(); }
  // The last one, or an empty text if there is none.
  [[nodiscard]] std::string value(const std::string& word) const { return has(word) ? values(word).back() : ""; }

  // These are safe to print. A warning that is repeated is listed once, and the last error counts.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  [[nodiscard]] const std::optional<Error>& error() const { return error_; }

 private:
  void add_lines(std::string_view text, const Credential& credential);
  void add(std::string_view word, std::string_view value, const Credential& credential);

  std::map<std::string, std::vector<std::string>> values_;
  std::vector<std::string> warnings_;
  std::optional<Error> error_;
};

// Shortens a helper's words, and makes them safe to print. Conceal secrets first, or half of one could be left.
std::string as_message(std::string_view words);

}  // namespace entomb
