#include "tests/server/server_test.hpp"

namespace entomb::test {

// A user at dash, which unlike bash never mends a terminal, in tmux.
class Terminals : public ServerTest {
 protected:
  void TearDown() override {
    if (tmux_) {
      tmux("kill-server");
      tmux_.value().finish();
      eventually([&] { return tmux_group_->processes().empty(); });  // Its shell leaves a moment later.
    }
    ServerTest::TearDown();
  }

  void sit_down() {
    std::filesystem::copy_file(ENTOMB_PROGRAM, path("entomb"));
    write("tmux.conf", "set -g set-clipboard on\nset -g status off\nset -g escape-time 0\n");
    tmux_.emplace(start_program({"/usr/bin/tmux", "-D", "-S", "tmux", "-f", "tmux.conf"}, {}));
    tmux_group_ = &cgroup();
    ASSERT_TRUE(eventually([&] { return tmux("-N list-buffers && echo up") == "up\n"; }));
    tmux("new-session -d -x 90 -y 30 \"PS1='host> ' LANG=C.UTF-8 exec dash\"");
    enter("stty -g >modes; echo ready$?");
    expect("ready0");
  }
  std::string tmux(const std::string& command) { return outside("tmux -u -S tmux " + command).out; }
  void press(const std::string& keys) { tmux("send-keys " + keys); }
  void enter(const std::string& line) {
    write("line", line + "\r");
    tmux("load-buffer line \\; paste-buffer -d");
  }
  void expect(const std::string& text) {
    ASSERT_TRUE(eventually([&] { return tmux("capture-pane -p").find(text) != std::string::npos; }))
        << "no " << text << " in\n"
        << tmux("capture-pane -p");
  }
  void expect_restored() {
    EXPECT_TRUE(eventually([&] {
      return outside("stty -g -F " + tmux("display -p '#{pane_tty}'")).out == read("modes") &&
             tmux("display -p '#{alternate_on}#{cursor_flag}#{mouse_any_flag}'") == "010\n";
    }));
  }

  void use_a_shell(const std::string& command) {
    enter(command + " --env PS1='job> ' -it -- bash --norc; echo status $?");
    expect("job>");
    enter("stty size; tty");
    expect("30 90\n/dev/pts/0");
    enter("sh -c 'echo up$?; exec sleep 999'");
    expect("up0");
    press("C-z");
    expect("Stopped");
    enter("(sleep 0.1; echo again$?) & fg %1");
    expect("again0");
    press("C-c");
    expect("^C");
    tmux("resize-window -x 100 -y 40");
    enter("until [ \"$(stty size)\" = '40 100' ]; do sleep 0.01; done; echo resized$?; exit 7");
    expect("resized0");
    expect("status 7");
    expect_restored();
  }

 private:
  std::optional<Process> tmux_;
  const TestCgroup* tmux_group_ = nullptr;
};
INSTANTIATE_TEST_SUITE_P(As, Terminals, ::testing::Values(ordinary_user), user_name);

TEST_P(Terminals, ShellHasJobControlAndTheWindowsSize) {
  sit_down();
  use_a_shell("./entomb run");
}

TEST_P(Terminals, SoHasOneThroughAServerAndInAnOpenSandbox) {
  serve();
  sit_down();
  use_a_shell("./entomb run --socket sock");
  tmux("resize-window -x 90 -y 30");
  enter("until [ \"$(stty size)\" = '30 90' ]; do sleep 0.01; done; clear; echo small$?");
  expect("small0");
  use_a_shell("./entomb exec --socket sock $(./entomb open --socket sock)");
}

TEST_P(Terminals, TopFollowsTheFarmAndPutsTheTerminalBack) {
  serve({"-j", "1"});
  sit_down();
  enter("./entomb top --socket sock --interval 100ms; echo status $?");
  expect("0 of 1 places in use");
  const std::string busy = submit("echo; while :; do :; done # \x1b[2J" + std::string(200, 'x'), {"--as", "team-a"});
  submit("true", {"--as", "team-b", "--key", "next"});
  expect("1 of 1 places in use, 1 queued");
  expect("s ago");
  EXPECT_THAT(
      tmux("capture-pane -p"),
      ::testing::ContainsRegex("team-a +1 +0 +0 +[0-9]+% [^\n]*\nteam-b +0 +1 +0 [^\n]*\n\nID [^\n]*\n" +
                               busy.substr(0, 8) + " +team-a +run [^\n]*\n[0-9a-f]{8} +team-b +queued [^\n]* next "));
  tmux("resize-window -x 40 -y 7");
  expect("and 2 more");
  EXPECT_THAT(tmux("capture-pane -p"), StartsWith("1 of 1 places in use, 1 queued, 0 open;\n"));
  press("q");
  expect("status 0");
  expect_restored();
}

TEST_P(Terminals, VimLessAndPythonWork) {
  sit_down();
  enter("./entomb run -it --collect note --adopt-to out -- sh -c 'vi note; seq 999 | less; python3'; echo status $?");
  expect("~\n~");
  press("i héllo Escape");
  enter(":wq");
  expect("29\n:");
  press("G");
  expect("999\n(END)");
  press("q");
  expect(">>>");
  enter("6 * 7");
  expect("42\n>>>");
  press("Up");
  expect("42\n>>> 6 * 7");
  press("C-u C-d");
  expect("status 0");
  EXPECT_EQ(read("out/note"), "héllo\n");
}

TEST_P(Terminals, JobCannotWriteTheClipboardOrType) {
  sit_down();
  write("probe", R"(stty -icanon -echo; printf '\e]52;c;aGk=\a\e[18t\e[c'; read -d c typed; stty sane
                    echo "typed:${typed//$'\e'}")");
  enter("bash probe");
  expect("t[?");
  EXPECT_EQ(tmux("show-buffer \\; delete-buffer"), "hi");
  enter("./entomb run -it --input probe -- bash probe");
  expect("typed:[?");
  EXPECT_EQ(tmux("list-buffers"), "");
}

TEST_P(Terminals, ProgramHearsWhereTheCursorIs) {
  serve();
  sit_down();
  write("probe", R"(stty -icanon -echo; printf '\e[7;9H\e[5n\e[6n'; read -d R typed; echo "$1:${typed//$'\e'}")");
  for (const std::string way : {"--state=own", "--socket=sock"}) {
    enter("clear; ./entomb run " + way + " -it --input probe -- bash probe " + way + "; echo status $?");
    expect(way + ":[0n[7;9\nstatus 0");  // What is typed before `entomb` has ended goes to the job.
  }
}

TEST_P(Terminals, NoAnswerIsLeftForTheUsersShell) {
  sit_down();
  write("ask", R"(printf '\e[6n\e[c%.0s' {1..100})");
  // The terminal answers in order, so what was left comes before the answer to this last question.
  write("listen", R"(stty -icanon -echo; "$@"; printf '\e[5n'; read -d n typed; stty sane
                     [[ $typed == $'\e[0' ]]; echo "left$?")");
  enter("bash listen bash ask");
  expect("left1");
  for (const std::string flags : {"-it", "-t"}) {
    enter("clear; bash listen ./entomb run " + flags + " --input ask -- bash ask; echo " + flags + "$?");
    expect("left0\n" + flags + "0");
  }
}

TEST_P(Terminals, UsersTerminalIsRestoredAfterTheKeysAndAfterAKill) {
  sit_down();
  write("mess", R"(trap '' INT TERM; stty raw; printf '\e[?1049h\e[?25l\e[?1000hup'; exec sleep 999)");
  for (const bool kills : {false, true}) {
    enter("sh -c 'echo $$ >pid; exec ./entomb run -it --grace 0 --input mess -- bash mess'; echo status $?");
    ASSERT_TRUE(eventually([&] { return tmux("display -p '#{mouse_any_flag}'") == "1\n"; }));
    kills ? void(::kill(std::stoi(read("pid")), SIGKILL)) : press("C-c C-] C-] C-]");
    expect_restored();
    if (!kills) expect("status 130");
  }
}

TEST_P(Terminals, NeedNoneOutside) {
  const Document result = job("stty size; echo $TERM >/dev/tty; seq 20000 >&2", {"-t"});
  EXPECT_THAT(result.out(), AllOf(StartsWith("24 80\r\nxterm-256color\r\n1\r\n"), EndsWith("\n20000\r\n")));
  Process typed_to = start({"run", "-it", "--", "wc", "-c"});
  typed_to.write("ab");
  EXPECT_EQ(typed_to.finish().out, "ab2\r\n");
  Process hung_up_on = start({"run", "-t", "--", "yes"});
  EXPECT_EQ(hung_up_on.read_line(), "y\r");
  hung_up_on.close_stdout();
  EXPECT_NE(hung_up_on.finish().status, 0);
  EXPECT_THAT(job("true", {"-t", "--stdin", write("typed", "")}).message(), HasSubstr("only what is streamed"));
}

}  // namespace entomb::test
