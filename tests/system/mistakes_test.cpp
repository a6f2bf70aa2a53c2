#include "tests/support/system_test.hpp"

namespace entomb::test {

// What users type, expecting something else, works or says what to type instead.
ORDINARY_USER_SUITE(Mistakes);

TEST_P(Mistakes, PathThatAProgramNeedsIsNamed) {
  ASSERT_EQ(outside(R"sh(set -e; mkdir -p venv/bin; cd venv/bin; ln -s python3 python; ln -s /opt/py/bin/python3 python3
      ln -s /opt/gone ../lib; printf '#! %s -I\n' $PWD/python >pytest; printf '#!/bin/sh\r\n' >dos; chmod +x pytest dos
      echo 'int main() {}' | cc -x c - -Wl,--dynamic-linker=/opt/ld.so -o foreign)sh")
                .status,
            0);
  const std::string bin = path("venv/bin/");
  for (const auto& [program, missing] : {std::pair<std::string, std::string>{bin + "python", "/opt/py/bin/python3"},
                                         {"pytest", "/opt/py/bin/python3"},
                                         {path("venv/lib/tool"), "/opt/gone/tool"},
                                         {"foreign", "/opt/ld.so"},
                                         {"dos", "/bin/sh\\x0d"}}) {
    const Finished run = entomb({"run", "--mount", "venv", "--env", "PATH=/usr/bin:" + bin, "--", program});
    EXPECT_EQ(run.status, 127);
    EXPECT_THAT(run.err, HasSubstr(" needs '" + missing + "', which is not in the sandbox"));
  }
}

TEST_P(Mistakes, TildeIsTheJobsHome) {
  write("cache/f", "cached\n");
  const Document result =
      job("cat ~/.cache/f ~/shown/f ~/.rc ~/f; echo x >~/.cache/new; pwd; ls -A /workspace",
          {"--overlay", "cache:~/.cache", "--mount", "cache:~/shown", "--input", "cache/f:~/.rc", "--input", "cache:~",
           "--input", "cache/f:./~", "--cwd", "~", "--collect", "~/.cache/new"});
  EXPECT_EQ(result.out(), "cached\ncached\ncached\ncached\n/home/job\n~\n") << result;
  EXPECT_EQ(result["/artifacts/0/path"], "~/.cache/new");
  EXPECT_THAT(job("true", {"--input", "cache:~/../x"}).message(), HasSubstr("leaves the workspace"));
}

TEST_P(Mistakes, DockersSuffixesWorkOrNameTheRightFlag) {
  write("www/f", "page\n");
  EXPECT_EQ(job("cat /w/f; echo x >/o/f; cat /o/f", {"--mount", "www:/w:ro", "--overlay", "www:/o:rw"}).out(),
            "page\nx\n");
  EXPECT_THAT(entomb(run_words("true", {"--mount", "www:/w:rw"})).err, HasSubstr("use --overlay 'www:/w'"));
  EXPECT_THAT(entomb(run_words("true", {"--overlay", "www:/w:ro"})).err, HasSubstr("use --mount 'www:/w'"));
}

TEST_P(Mistakes, StackCanBeUnlimited) {
  EXPECT_EQ(job("ulimit -s", {"--stack", "unlimited"}).out(), "unlimited\n");
  EXPECT_EQ(job("true", {"--memory", "unlimited"}).ending(), "refused invalid_request");
}

TEST_P(Mistakes, StdinThatTheJobDoesNotGetDrawsAHint) {
  const std::string piped = "mkfifo p; exec 3<>p; rm p; echo hi >&3; ";
  const Finished unread = outside(piped + "$ENTOMB run -- cat <&3");
  EXPECT_EQ(unread.status, 0);
  EXPECT_THAT(unread.err, HasSubstr("pass -i"));
  EXPECT_EQ(outside(piped + "$ENTOMB run -- echo output <&3; $ENTOMB run -- true </dev/null").err, "");
  EXPECT_EQ(outside("seq 3 | while read -r _; do $ENTOMB run -- true; done").err, "");
  const Finished passed = outside("echo hi | $ENTOMB run -i -- cat");
  EXPECT_EQ(passed.out + passed.err, "hi\n");
  const auto on_terminal = [&](const std::string& program) {
    return outside("script -qec '$ENTOMB run -- " + program + "' /dev/null </dev/null").out;
  };
  EXPECT_THAT(on_terminal("bash"), HasSubstr("'bash' had no stdin"));
  EXPECT_THAT(on_terminal("true"), Not(HasSubstr("stdin")));
}

TEST_P(Mistakes, WorkspaceThatWasFullForAMomentDrawsAHint) {
  write("big.c", "char big[1 << 20] = {1};\n");
  const Document result = job("cc -c big.c", {"--input", "big.c", "--workspace", "200KiB"});
  EXPECT_EQ(result.ending() + result["/limits_hit"], "exited 1[]");
  EXPECT_THAT(result["/warnings/0"], HasSubstr("200KiB (--workspace)"));
  EXPECT_EQ(job("echo No space left on device")["/warnings"], "[]");
}

TEST_P(Mistakes, EmptyIdOrMisplacedFlagDoesNothingInSilence) {
  for (const Words& words : {Words{"exec", "", "--", "echo", "ran"}, Words{"image", "--state", "state", "rm", "x"}}) {
    const Finished finished = entomb(words);
    EXPECT_EQ(finished.out, "");
    EXPECT_NE(finished.status, 0);
  }
}

}  // namespace entomb::test
