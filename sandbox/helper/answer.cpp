#include "sandbox/helper/answer.hpp"

#include <algorithm>

#include "core/base/format.hpp"
#include "core/text/text.hpp"

namespace entomb {

std::string as_message(std::string_view words) { return printable(words.substr(0, HelperAnswer::longest_message)); }

HelperAnswer::HelperAnswer(const Output& printed, const Credential& credential) {
  std::string_view text = printed.kept;
  if (printed.bytes > text.size()) {
    // The middle was dropped. The two pieces of lines beside the cut would read as a line that nobody printed.
    add_lines(text.substr(0, text.substr(0, printed.head).rfind('\n') + 1), credential);
    text.remove_prefix(std::min(text.find('\n', printed.head), text.size()));
  }
  add_lines(text, credential);
}

void HelperAnswer::add_lines(std::string_view text, const Credential& credential) {
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view word = line.substr(0, line.find(' '));
    add(word, line.substr(std::min(word.size() + 1, line.size())), credential);
  }
}

void HelperAnswer::add(std::string_view word, std::string_view value, const Credential& credential) {
  const auto message = [&] { return as_message(credential.conceal_in(std::string(value))); };
  if (word == "error") {
    error_ = make_error(ErrorCode::system, "{}", message());
  } else if (word == "fix") {
    if (error_ && error_->fix.empty()) error_ = error_->with_fix(message());
  } else if (word == "warning") {
    if (warnings_.size() == most_warnings) return;
    std::string warning = message();
    if (std::ranges::find(warnings_, warning) == warnings_.end()) warnings_.push_back(std::move(warning));
  } else {
    values_[std::string(word)].emplace_back(value);
  }
}

const std::vector<std::string>& HelperAnswer::values(const std::string& word) const {
  static const std::vector<std::string> none;
  const auto found = values_.find(word);
  return found == values_.end() ? none : found->second;
}

}  // namespace entomb
