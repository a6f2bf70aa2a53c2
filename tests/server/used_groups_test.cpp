// A command that follows another at once may get its cgroups, if its result is still its own.
#include <sys/utsname.h>

#include <set>

#include "tests/server/sandbox_test.hpp"

namespace entomb::test {

struct UsedGroups : SandboxTest {
  // The command first prints the name of its group, which is that of the first command that had it.
  Document call_exec(const Line& line, const std::string& script, const std::string& limits = "{}") const {
    const std::string print_group =
        R"(while read l; do case $l in *pids*|0::/?*) g=$l; esac; done </proc/self/cgroup; echo $g; )";
    line.call(1, "exec",
              R"({"id": ")" + box + R"(", "request": {"argv": ["dash", "-c", ")" + print_group + script +
                  R"("], "limits": )" + limits + "}}");
    return line.next();
  }
  static std::string group_of(const Document& answer) { return answer["/result/stdout/text"]; }
  static int64_t cpu_of(const Document& answer) {
    return answer.number("/result/usage/user_ns") + answer.number("/result/usage/system_ns");
  }

  // Whether a group is used again depends on how soon the next command comes, so a test repeats its round until then.
  static void repeat_until_used_again(const std::function<bool()>& round) {
    utsname system{};
    ::uname(&system);
    const bool can_reset_peak =
        std::filesystem::exists("/sys/fs/cgroup/memory") || ::strverscmp(system.release, "6.12") >= 0;
    EXPECT_EQ(can_reset_peak ? eventually(round) : round(), can_reset_peak);
  }
};
INSTANTIATE_TEST_SUITE_P(As, UsedGroups, ::testing::Values(ordinary_user), user_name);

TEST_P(UsedGroups, PeakCpuTimeAndLimitsAreEachCommandsOwn) {
  serve();
  open();
  const Line line = connect();
  repeat_until_used_again([&] {
    const Document heavy =
        call_exec(line, "exec dd if=/dev/zero of=/dev/null bs=32M count=16 status=none", R"({"pids": 1})");
    EXPECT_GT(heavy.number("/result/usage/peak_memory_bytes"), 32 << 20) << heavy;
    bool is_used_again = false;
    for (int command = 0; command < 3; ++command) {
      const Document light = call_exec(line, "(:); exit 3");
      EXPECT_EQ(light["/result/exit_code"] + light["/result/limits_hit"], "3[]") << light;
      EXPECT_LT(light.number("/result/usage/peak_memory_bytes"), 8 << 20) << light;
      EXPECT_LT(cpu_of(light), cpu_of(heavy)) << light;
      is_used_again |= group_of(light) == group_of(heavy);
    }
    return is_used_again;
  });
}

// A stdin file is added to a command's limit, and cgroup v1 refuses a limit that is raised in the wrong order.
TEST_P(UsedGroups, LimitCanRiseFromOneCommandToTheNext) {
  serve();
  open();
  const Line line = connect();
  repeat_until_used_again([&] {
    const std::set used{group_of(call_exec(line, ":")), group_of(call_exec(line, ":"))};
    const Document fed = call_exec(line, ":", R"({}, "stdin": {"text": ")" + std::string(8192, 'x') + "\"}");
    EXPECT_EQ(fed["/result/exit_code"], "0") << fed;
    return used.contains(group_of(fed));
  });
}

TEST_P(UsedGroups, NoneThatMetALimitOrHasProcessesServesAgain) {
  serve();
  open({"--memory", "32MiB"});
  const Line line = connect();
  const std::pair<const char*, const char*> spoilers[] = {{"(:)", R"({"pids": 1})"},
                                                          {"exec tail /dev/zero", "{}"},
                                                          {"exec sleep 999", R"({"wall": "1s", "grace": "0s"})"},
                                                          {"sleep 999 &", "{}"}};
  std::set<std::string> spoiled;
  for (const auto& [script, limits] : spoilers) {
    spoiled.insert(group_of(call_exec(line, script, limits)));
    for (int command = 0; command < 4; ++command) {
      const Document next = call_exec(line, "(:)");
      EXPECT_EQ(next["/result/exit_code"] + next["/result/limits_hit"], "0[]") << next;
      EXPECT_FALSE(spoiled.contains(group_of(next))) << script;
    }
  }
}

TEST_P(UsedGroups, EarlierFilesDoNotCountAgainstALowerLimit) {
  serve();
  open({"--pids", "1"});
  const Line line = connect();
  std::set<std::string> used;
  repeat_until_used_again([&] { return !used.insert(group_of(call_exec(line, "echo >>file"))).second; });
  for (int command = 0; command < 4; ++command) {
    const Document limited = call_exec(line, ":", R"({"memory": "8MiB"})");
    EXPECT_EQ(limited["/result/exit_code"], "0") << limited;
    EXPECT_TRUE(used.insert(group_of(limited)).second) << limited;
  }
}

TEST_P(UsedGroups, IdleSandboxGivesUpItsRunnerUnlessProcessesAreLeft) {
  serve();
  // The files in a runner's workspace tell which sandbox it waits in.
  const auto leave_mark = [&](const std::string& then) {
    open();
    exec("touch mark; until grep -qsx entomb-runner /proc/[0-9]*/comm; do :; done; " + then);
  };
  leave_mark("touch busy; sleep 999 &");
  leave_mark("");
  const auto runners_beside = [&](const std::string& file) {
    return std::ranges::count_if(server_group().named("entomb-runner"), [&](pid_t runner) {
      return ::access(("/proc/" + std::to_string(runner) + "/root/workspace/" + file).c_str(), F_OK) == 0;
    });
  };
  EXPECT_TRUE(eventually([&] { return runners_beside("mark") == 1; }));
  EXPECT_EQ(runners_beside("busy"), 1);
  EXPECT_EQ(exec("echo next").out(), "next\n");
}

}  // namespace entomb::test
