#pragma once

#include <cstddef>
#include <string_view>

namespace entomb::cli {

// Counts the questions that a job has put to the user's terminal, and their answers, which arrive among the keys. An
// answer that came after Entomb had gone would be typed into the user's shell.
class Questions {
 public:
  // Whether one more may pass. If so, it is counted.
  bool ask();
  void find_answers_in(std::string_view keys);
  [[nodiscard]] bool are_answered() const { return unanswered_ == 0; }

 private:
  enum class State { keys, escape, control };

  State state_ = State::keys;
  size_t unanswered_ = 0;
};

}  // namespace entomb::cli
