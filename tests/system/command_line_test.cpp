#include <csignal>

#include "tests/support/system_test.hpp"

namespace entomb::test {

ORDINARY_USER_SUITE(CommandLine);

TEST_P(CommandLine, RunExitsAsDocumentedAndSaysWhy) {
  struct Case {
    Words arguments;
    int status;
    std::string said;
  };
  const std::vector<Case> cases{
      {run_words("exit 3"), 3, ""},
      {run_words("kill -SEGV $$"), 139, "SIGSEGV"},
      {run_words("sleep 99", {"--wall", "10ms"}), 124, "--wall 10ms"},
      {{"run", "--", "/etc/passwd"}, 126, "executable bit"},
      {{"run", "--", "echo hi"}, 127, "sh -c"},
      {{"run", "--", "\x1b[2J"}, 127, "\\x1b[2J"},
      {run_words("true", {"--cwd", "../x"}), 125, "cwd"},
      {run_words("true", {"--cpu", "2"}), 125, "--cpu 2s"},
      {run_words("true", {"--memory", "512"}), 125, "a bare number is bytes"},
      {run_words("true", {"--memroy", "1G"}), 125, "--memory"},
      {run_words("true", {"--input", "a", "b"}), 125, "repeat it"},
      {run_words("true", {"--env", "UNSET"}), 125, "no such variable"},
      {run_words("true", {"--waive", "seccomp"}), 125, "can be waived"},
      {run_words("true", {"--result", "/no/such"}), 125, "/no/such"},
      {{"run"}, 125, "no command"},
      {{"rnu"}, 125, "'run'"},
      {{"batch"}, 125, "FILE|-"},
      {{"batch", "-j", "0", "-"}, 125, "above 0"},
      {{"batch", "."}, 125, "Is a directory"},
  };
  for (const auto& [arguments, status, said] : cases) {
    const Finished finished = entomb(arguments);
    EXPECT_EQ(finished.status, status) << finished.err;
    EXPECT_THAT(finished.err, HasSubstr(said));
    if (arguments[0] == "run") {
      EXPECT_EQ(std::count(finished.err.begin(), finished.err.end(), '\n'), said.empty() ? 0 : 1) << finished.err;
    }
  }
}

TEST_P(CommandLine, ArgumentsAndValuesAreLiteral) {
  EXPECT_EQ(entomb({"run", "--", "printf", "%s|", "$HOME", "*", "", "--json", "--", "[a,b]", "\xff"}).out,
            "$HOME|*||--json|--|[a,b]|\xff|");
  EXPECT_EQ(entomb({"run", "--env", "A=[x,y] =z", "--env=B=", "--env", "HOME", "printenv", "A", "B", "HOME"}).out,
            "[x,y] =z\n\n" + path("").substr(0, path("").size() - 1) + "\n");
}

TEST_P(CommandLine, HelpHasExamples) {
  for (const Words& arguments : {Words{"--help"}, {"run", "--help"}, {"help", "batch"}}) {
    const Finished finished = entomb(arguments);
    EXPECT_EQ(finished.status, 0);
    EXPECT_THAT(finished.out, HasSubstr("Examples:\n"));
  }
}

TEST_P(CommandLine, HelpOffersNoFlagThatIsRefused) {
  EXPECT_THAT(entomb({"run", "--help"}).out, AllOf(HasSubstr("  --key "), HasSubstr("  --verb ")));
  EXPECT_THAT(entomb({"batch", "--help"}).out, AllOf(Not(HasSubstr("  --key ")), HasSubstr("  --verb ")));
  EXPECT_THAT(entomb({"measure", "--help"}).out, Not(AnyOf(HasSubstr("  --key "), HasSubstr("  --verb "))));
  EXPECT_THAT(entomb({"batch", "--key", "k", "-"}).err, HasSubstr("give each line its own"));
}

TEST_P(CommandLine, RequestFileIsOverriddenByFlags) {
  write("job.json",
        "\xef\xbb\xbf{\r\n\"argv\": [\"printenv\", \"A\", \"B\"],\r\n\"env\": {\"A\": \"1\", \"B\": \"2\"}, "
        "\"labels\": {\"k\": \"v\"}}");
  EXPECT_EQ(entomb({"run", "--request", "job.json", "--env", "B=3", "--result", "result"}).out, "1\n3\n");
  EXPECT_EQ(Document(read("result"))["/labels/k"], "v");
}

TEST_P(CommandLine, ProblemInARequestFileNamesItsLineAndField) {
  const auto complaint = [&](const std::string& last_field, const std::string& wall = "1m") {
    write("job.json", "\xef\xbb\xbf{\r\n\"argv\": [\"true\"],\r\n\r\n" + last_field + "\r\n}");
    return entomb({"run", "--request", "job.json", "--wall", wall}).err;
  };
  EXPECT_THAT(complaint("\"limits\": {\n\"pids\": 1,\n\"memory\": \"1,5G\"}"),
              AllOf(HasSubstr("limits.memory: "), HasSubstr("(line 6 of 'job.json')")));
  EXPECT_THAT(complaint("\"mounts\": [{\"from\": \"/usr\"},\n{\"from\": \"/proc\"}]"),
              AllOf(HasSubstr("mounts[1].to: "), HasSubstr("(line 5 ")));
  EXPECT_THAT(complaint(R"("limits": {"wall": "1s"})", "soon"),
              AllOf(HasSubstr("limits.wall: "), Not(HasSubstr("line"))));
}

TEST_P(CommandLine, BadLinesAreRefusedAndTheRestRun) {
  const auto results = batch(
      "\xef\xbb\xbf"
      R"({"argv": ["echo", "first"]})"
      "\r\n\r\n"
      R"({"argv": ["true"
{"argv": ["true"], "limits": {"memroy": 1}, "labels": {"n": "4"}}
{"argv": ["a\u0000b"]}
{"argv": ["true"], "inputs": [{"to": "../x", "text": ""}]}
{"argv": ["true"], "cwd": "/etc"}
{"argv": ["echo", "last"]})");
  ASSERT_THAT(results, SizeIs(7));
  EXPECT_EQ(results[0].out(), "first\n");
  const Words causes{"JSON", "limits.memroy: unknown field; the nearest known is 'memory'", "argv[0]", "inputs[0].to",
                     "cwd"};
  for (size_t i = 0; i < causes.size(); ++i) {
    EXPECT_EQ(results[i + 1].ending(), "refused invalid_request");
    EXPECT_EQ(results[i + 1].number("/line"), i + 3);
    EXPECT_THAT(results[i + 1].message(), HasSubstr(causes[i]));
  }
  EXPECT_EQ(results[2]["/labels/n"], "4");
  EXPECT_EQ(results[6].out(), "last\n");
}

TEST_P(CommandLine, OverlongLineIsRefusedAndTheNextRuns) {
  const auto results = batch(std::string(65 << 20, 'x') + "\n" + request_line("true"));
  EXPECT_THAT(results.at(0).message(), HasSubstr("longer than 64MiB"));
  EXPECT_EQ(results.at(1).ending(), "exited 0");
}

TEST_P(CommandLine, BatchFlagsAreDefaults) {
  const auto results =
      batch(request_line("echo $A") + request_line("echo $A", R"("env": {"A": "line"})"), {"--env", "A=flag"});
  EXPECT_EQ(results.at(0).out() + results.at(1).out(), "flag\nline\n");
}

TEST_P(CommandLine, InterruptedBatchPrintsEveryResultAndASummary) {
  Process supervisor = start({"batch", "-j", "2", "-"});
  supervisor.write(request_line("true") + request_line("exec sleep 999") + request_line("exec sleep 999") +
                   request_line("true"));
  EXPECT_EQ(Document(supervisor.read_line())["/line"], "1");
  ASSERT_TRUE(eventually([&] { return cgroup().named("sleep").size() == 2; }));
  supervisor.signal(SIGTERM);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(Document(supervisor.read_line()).ending(), "cancelled");
  const Finished finished = supervisor.finish();
  EXPECT_EQ(finished.status, 130);
  EXPECT_THAT(finished.err, AllOf(StartsWith("entomb: 4 jobs in "), HasSubstr("1 succeeded, 3 cancelled")));
}

TEST_P(CommandLine, EmptyVariableCountsAsUnset) {
  for (const std::string name : {"ENTOMB_SOCKET", "ENTOMB_CGROUP", "XDG_STATE_HOME", "SSL_CERT_FILE"}) {
    const Finished finished =
        start(run_words("touch f", {"--collect", "f"}), {.prepare = [&] { ::setenv(name.c_str(), "", 1); }}).finish();
    EXPECT_EQ(finished.status, 0) << name << finished.err;
  }
  EXPECT_THAT(outside("ENTOMB_SOCKET= $ENTOMB artifacts").out, HasSubstr("quarantined"));
}

TEST_P(CommandLine, BatchShowsProgressOnATerminal) {
  write("jobs", request_line("true"));
  const Finished finished =
      outside(python("import os, pty\npty.spawn([os.environ['ENTOMB'], 'batch', '--waive=memory,pids', 'jobs'])"));
  EXPECT_THAT(finished.out,
              AllOf(HasSubstr(" done, 0 failed"), HasSubstr("\r\x1b[K{\"version\""), EndsWith("1 succeeded\r\n")));
}

}  // namespace entomb::test
