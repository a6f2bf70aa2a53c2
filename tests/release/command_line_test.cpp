// The released commands and flags, and the JSON that they print.

#include "core/text/text.hpp"
#include "tests/release/release.hpp"

namespace entomb::test {

struct ReleasedCommands : SecondReleaseTest {
  // Each line of the file has a command's words, and then a flag with a VALUE for each value that it takes.
  void expect_flags_are_taken(const std::string& file, size_t command_count) {
    std::map<Words, Words> flags_by_command;
    for (const std::string& line : split(released_file(file), '\n')) {
      const Words words = split(line, ' ');
      const auto flag = std::ranges::find_if(words, [](const std::string& word) { return word.starts_with('-'); });
      Words& flags = flags_by_command[Words(words.begin(), flag)];
      flags.insert(flags.end(), flag, words.end());
    }
    ASSERT_THAT(flags_by_command, SizeIs(command_count));
    for (const auto& [command, flags] : flags_by_command) {
      SCOPED_TRACE(join(command, " "));
      expect_flags_are_parsed(command, flags);
      expect_flags_are_listed(command, flags);
    }
  }

  // The first word that is no known flag is reported, and nothing is run.
  void expect_flags_are_parsed(Words words, const Words& flags) {
    // Beside -i, --stdin takes no value but "-".
    for (const std::string& word : flags) words.push_back(words.back() == "--stdin" ? "-" : word);
    words.emplace_back("--last-of-all");
    EXPECT_THAT(entomb(words).err, StartsWith("entomb: unknown flag '--last-of-all'"));
  }

  // A command also parses the flags that it goes on to refuse, but its help leaves those out.
  void expect_flags_are_listed(Words words, const Words& flags) {
    words.emplace_back("--help");
    const std::string help = entomb(words).out;
    for (const std::string& word : flags) {
      if (word != "VALUE") {
        EXPECT_THAT(help, ::testing::ContainsRegex("\n  (-.,)?" + word + "[ ,]"));
      }
    }
  }
};
INSTANTIATE_TEST_SUITE_P(As, ReleasedCommands, ::testing::Values(root_user), user_name);

TEST_P(ReleasedCommands, EveryFlagIsStillTaken) {
  expect_flags_are_taken("v1/flags.txt", 16);
  expect_flags_are_taken("v2/flags.txt", 28);
}

TEST_P(ReleasedCommands, PrintTheSameJson) {
  serve_it();
  expect_same_answers("v2/printed.jsonl", [&](const json::value& step) {
    Words words;
    for (const json::value& word : step.at("words").as_array()) words.emplace_back(word.as_string());
    const Finished finished = entomb(words);
    EXPECT_EQ(finished.status, step.at("status").as_int64()) << join(words, " ") << ": " << finished.err;
    json::array printed;
    for (const std::string& line : split(finished.out, '\n')) printed.push_back(parse_json(line).value());
    return printed;
  });
}

TEST_P(ReleasedCommands, FirstReleasesRequestGivesTheSameResult) {
  json::value old = released_lines("v1/results.jsonl").at(0);
  const Finished run = entomb({"run", "--json", "--state", "new", "--request", released_path("v1/keyed_request.json")});
  EXPECT_EQ(run.status, 3);
  const json::value now = parse_json(run.out).value();
  for (const char* differs : {"state", "id", "request_digest"}) old.as_object().erase(differs);
  for (json::value& artifact : old.at("artifacts").as_array()) artifact.as_object().erase("id");
  for (auto& figure : old.at("usage").as_object()) figure.value() = now.at("usage").at(figure.key()).as_int64();
  expect_all_of(old, now, "the result");
}

}  // namespace entomb::test
