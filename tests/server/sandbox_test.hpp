#pragma once

#include "tests/server/server_test.hpp"

namespace entomb::test {

// Works on a server's open sandboxes through the command line. `box` is the one that was opened last.
class SandboxTest : public ServerTest {
 protected:
  // Returns the id, or else the complaint.
  std::string open(Words flags = {}) {
    flags.insert(flags.begin(), "open");
    const Finished finished = client(flags, caller);
    if (finished.status != 0) return finished.err;
    return box = finished.out.substr(0, finished.out.size() - 1);
  }

  // `words` are a command of Entomb's and its arguments. The sandbox's id goes between them.
  Process start_on_box(Words words) {
    words.insert(words.begin() + 1, box);
    return start_client(std::move(words), caller);
  }
  Finished on_box(Words words) { return start_on_box(std::move(words)).finish(); }

  static Words exec_words(const std::string& script, Words flags = {}) {
    Words words = run_words(script, std::move(flags));
    words[0] = "exec";
    return words;
  }
  Document exec(const std::string& script, Words flags = {}) {
    flags.emplace_back("--json");
    const Finished finished = on_box(exec_words(script, std::move(flags)));
    return Document(finished.out.empty() ? finished.err : finished.out);
  }
  Document close() { return Document(on_box({"close"}).out); }

  std::string box;
  std::optional<uid_t> caller;  // Default: the server's user.
};

#define SANDBOX_SUITE(Name, ...) \
  struct Name : SandboxTest {};  \
  INSTANTIATE_TEST_SUITE_P(As, Name, ::testing::Values(__VA_ARGS__), user_name)

}  // namespace entomb::test
