#include "tests/support/system_test.hpp"

namespace entomb::test {

ORDINARY_USER_SUITE(Completions);

TEST_P(Completions, KnowTheCommandsAndTheirFlags) {
  EXPECT_EQ(entomb({"--complete", "s"}).out, "schema\nserve\nshow\nsnapshot\nstats\nsubmit\n");
  EXPECT_EQ(entomb({"--complete", "schema", ""}).out, "request\nresult\n");
  EXPECT_EQ(entomb({"--complete", "schema", "request", ""}).out, "command\njob\nsandbox\n");
  EXPECT_EQ(entomb({"--complete", "image", ""}).out, "export\ninspect\nls\nprune\npull\nrm\n");
  EXPECT_EQ(entomb({"--complete", "image", "ls", "--j"}).out, "--json\n");
  EXPECT_EQ(entomb({"--complete", "run", "--json", "--k"}).out, "--key\n");
  EXPECT_EQ(entomb({"--complete", "batch", "--k"}).out, "");
  EXPECT_EQ(entomb({"--complete", "run", "--input", ""}).out, "");
  EXPECT_EQ(entomb({"--complete", "run", "--", "ls", "--"}).out, "");
}

// Each shell is driven on a terminal, with a flag and then a file to complete.
TEST_P(Completions, WorkInEachShell) {
  write("type.py", R"(import os, pty, sys
pid, terminal = pty.fork()
if not pid:
    os.execvp(sys.argv[2], sys.argv[2:])
os.write(terminal, sys.argv[1].encode() + b"\nentomb ru\t--inp\tgree\t-- cat greeting >said\nexit\n")
try:
    while os.read(terminal, 4096):
        pass
except OSError:
    os.wait()
)");
  write("greeting", "hello\n");
  std::filesystem::create_directory(path("bin"));
  std::filesystem::copy_file(ENTOMB_PROGRAM, path("bin/entomb"));
  for (const char* shell : {"'source <(entomb completions bash)' bash --norc",
                            "'autoload compinit; compinit -u -D; source <(entomb completions zsh)' zsh -f",
                            "'entomb completions fish | source' fish --no-config --private"}) {
    EXPECT_EQ(outside(std::string("rm -f said; HOME=$PWD TERM=dumb PATH=$PWD/bin:$PATH timeout 60 python3 type.py ") +
                      shell + "; cat said")
                  .out,
              "hello\n")
        << shell;
  }
}

}  // namespace entomb::test
