#include <csignal>

#include "tests/server/server_test.hpp"
#include "tests/warm/warm_test.hpp"

namespace entomb::test {

// The module `marked` gets a new mark each time that it is imported, so equal marks mean one template. It is made of
// addresses and a hash, which are all that jobs may share.
struct WarmTemplates : ServerTest {
  static constexpr const char* print_mark = "import marked; print(marked.mark)";

  void SetUp() override {
    ServerTest::SetUp();
    write("lib/marked.py", "mark = f'{id(object()):x}{hash(__name__):x}'");
  }
  static Words with_library(Words flags, const std::string& modules = "marked") {
    return test::with_library(std::move(flags), modules);
  }
  static Document ask(Process& supervisor, const std::string& program, std::string_view fields = {}) {
    supervisor.write(python_line({"python3", "-c", program}, fields));
    return Document(supervisor.read_line());
  }
};
INSTANTIATE_TEST_SUITE_P(As, WarmTemplates, ::testing::Values(root_user, ordinary_user), user_name);

TEST_P(WarmTemplates, ServeOnePrincipalAndOneSetOfMountsVariablesAndModules) {
  write("other/placeholder", "");
  const auto line = [](std::string_view fields) { return python_line({"python3", "-c", print_mark}, fields); };
  const auto results =
      batch(line({}) + line({}) + line(R"("limits": {"memory": "64MiB"}, "labels": {"a": "b"})") +
                line(R"("principal": "other")") + line(R"("env": {"A": "1"})") +
                line(R"("mounts": [{"from": "other", "to": "/opt/other"}])") + line(R"("warm": {"python": ["json"]})"),
            with_library({"-j", "3"}));
  std::set<std::string> marks;
  for (const Document& result : results) marks.insert(result.out());
  EXPECT_EQ(results.at(0).out(), results.at(1).out());
  EXPECT_EQ(results.at(0).out(), results.at(2).out());
  EXPECT_THAT(marks, SizeIs(5));
}

TEST_P(WarmTemplates, SeeNoDataOfAJobAndHaveLimitsOfTheirOwn) {
  // A module that had looked at these would start cold, so it tells by failing. It gets around the notice of argv and
  // stdin.
  write("lib/spy.py", R"(import glob, os, sys
seen = [list.copy(sys.argv), glob.glob("/workspace/*"), os.read(os.dup(0), 99), b"hunter2" in open("/proc/self/cmdline", "rb").read()]
raise ValueError(seen + [[line.split(":")[0].strip() for line in open("/proc/net/dev")][2:], len(b"x" * (100 << 20))]))");
  const auto results = batch(python_line({"python3", "-c", "import spy", "hunter2"},
                                         R"("stdin": {"text": "hunter2"}, "inputs": [{"to": "f", "text": "hunter2"}])"),
                             with_library({"--memory", "32MiB"}, "spy"));
  EXPECT_THAT(results.at(0).message(), EndsWith("[['-c'], [], b'', False, ['lo'], 104857600]")) << results.at(0);
}

TEST_P(WarmTemplates, NoJobChangesWhatTheNextOneGets) {
  Process supervisor = start(with_library({"batch", "-"}));
  const std::string mark = ask(supervisor, print_mark).out();
  const Document vandal = ask(supervisor, R"(
import ctypes, marked, os
ctypes.memset(id(marked.mark) + 48, 0, 8)
dumps = [line.split()[0] for line in open("/proc/self/maps") if line.endswith("/dump\n")]
reached = 0
for span in dumps:
    try:
        reached += os.open("/proc/self/map_files/" + "-".join(end.lstrip("0") for end in span.split("-")), os.O_RDONLY) > 0
    except PermissionError:
        pass
print(len(dumps) > 0, reached, os.listdir("/proc/self/fd"), [name for name in os.listdir("/proc") if name.isdigit()])
print(marked.mark))");
  EXPECT_THAT(vandal.out(), StartsWith("True 0 ['0', '1', '2', '3'] ['1', '2']\n")) << vandal;
  EXPECT_THAT(vandal.out(), Not(EndsWith(mark))) << "the control: it has changed its own copy";
  EXPECT_EQ(ask(supervisor, print_mark).out(), mark);
  EXPECT_THAT(cgroup().named("python3"), IsEmpty()) << "a template is no process";

  // Even a job that did get the dump's fd could not write through it.
  size_t dumps = 0;
  for (const auto& link : std::filesystem::directory_iterator(formatted("/proc/{}/fd", supervisor.pid()))) {
    if (std::error_code closed; read_symlink(link, closed).filename() != "dump") continue;
    ++dumps;
    EXPECT_EQ(open_at(AT_FDCWD, link.path(), O_RDWR).error().system_error, EROFS);
  }
  EXPECT_EQ(dumps, 1U);
  supervisor.finish();
}

TEST_P(WarmTemplates, ModuleThatCannotBePreloadedRefusesTheRequest) {
  write("lib/raises.py", "raise ValueError('two\\nlines \\x1b[31m')");
  write("lib/threaded.py", "import threading, time; threading.Thread(target=time.sleep, args=[99]).start()");
  write("lib/holder.py", "file = open('/dev/zero')");
  write("lib/dies.py", "import os; os._exit(9)");
  const std::pair<std::string, std::string> cases[] = {
      {"absent", "warm.python: cannot import absent: ModuleNotFoundError: No module named 'absent'"},
      {"raises", "cannot import raises: ValueError: two lines \\x1b[31m"},
      {"threaded", "leaves threads running"},
      {"holder", "leaves /dev/zero open"},
      {"dies", "ended the interpreter, with status 9"}};
  for (const auto& [module, reason] : cases) {
    const Document result = batch(python_line({"python3", "-c", "print('ran')"}), with_library({}, module)).at(0);
    EXPECT_EQ(result.ending(), "refused warm_failed");
    EXPECT_THAT(result.message(), HasSubstr(reason));
    EXPECT_EQ(result.out(), "");
  }
  EXPECT_THAT(batch(python_line({"python3", "x"}, R"("warm": {"python": ["os; x"]})")).at(0).message(),
              HasSubstr("warm.python[0]: 'os; x' is no module's name"));
}

TEST_P(WarmTemplates, WhatCannotStartWarmRunsColdWithAWarning) {
  write("lib/python-wrapper", "#!/bin/sh\nexec python3 \"$@\"", 0755);
  const std::string program = formatted("print({})", has_started_warm);
  const std::string own_python = R"("inputs": [{"to": "bin/python3", "path": "/usr/bin/python3"}])";
  const std::pair<std::string, std::string> cases[] = {
      {python_line({"env", "python3", "-c", program}), "'env' is not python"},
      {python_line({"python3", "-I", "-c", program}), "the option '-I' rules out"},
      {python_line({"python3", "-"}, R"("stdin": {"text": )" + as_json(program) + "}"), "has no FILE, -c or -m"},
      {python_line({"python3", "-c", program}, R"("explain": true)"), "explain"},
      {python_line({"/opt/lib/python-wrapper", "-c", program}), "is a script"},
      {python_line({"bin/python3", "-c", program}, own_python), "its template could not start"},
      {python_line({"python3", "-c", program}, own_python + R"(, "env": {"PATH": "/workspace/bin:/usr/bin"})"),
       "an interpreter of its own"},
      {python_line({"python3", "-c", program}, R"("inputs": [{"to": "marked.py", "text": ""}])"), "take the place"},
      {python_line({"python3", "-c", program}, R"("env": {"PYTHONPATH": "src:/opt/lib"}, )"
                                               R"("inputs": [{"to": "src/sitecustomize.py", "text": ""}])"),
       "take the place"}};
  std::string lines = python_line({"python3", "-c", program});
  for (const auto& [line, reason] : cases) lines += line;
  const auto results = batch(lines, with_library({"-j", "2"}));
  ASSERT_THAT(results, SizeIs(1 + std::size(cases)));
  EXPECT_EQ(results[0].out(), "True\n") << "the control";
  for (size_t i = 0; i < std::size(cases); ++i) {
    EXPECT_EQ(results[i + 1].out(), "False\n") << results[i + 1];
    EXPECT_THAT(results[i + 1]["/warnings/0"], AllOf(StartsWith("it started cold: "), HasSubstr(cases[i].second)));
  }
  EXPECT_THAT(batch(python_line({"python3", "-c", program}), with_library({"--no-reuse"})).at(0)["/warnings/0"],
              HasSubstr("reuse is turned off"));
}

TEST_P(WarmTemplates, AreReplacedWhenTheirFilesChange) {
  Process supervisor = start(with_library({"batch", "-"}));
  EXPECT_THAT(ask(supervisor, print_mark).out(), Not(StartsWith("new ")));
  write("lib/marked.py", "mark = f'new {hash(__name__)}'");
  const Document finder = ask(supervisor, print_mark);
  EXPECT_THAT(finder.out(), StartsWith("new "));
  EXPECT_THAT(finder["/warnings/0"], HasSubstr("files have changed"));
  const Document next = ask(supervisor, print_mark);
  EXPECT_EQ(next["/warnings"], "[]");
  EXPECT_THAT(next.out(), StartsWith("new "));
  EXPECT_EQ(ask(supervisor, print_mark).out(), next.out());
  supervisor.finish();
}

TEST_P(WarmTemplates, AreReplacedWhenAFolderOfThePathAppears) {
  Process supervisor = start(with_library({"batch", "-"}));
  const std::string path = R"("env": {"PYTHONPATH": "/opt/lib/late/site:/opt/lib"})";
  write("lib/late/placeholder", "");
  EXPECT_EQ(ask(supervisor, "import extra", path).ending(), "exited 1");
  write("lib/late/site/extra.py", "");
  EXPECT_EQ(ask(supervisor, "import extra", path).ending(), "exited 0");
  supervisor.finish();
}

TEST_P(WarmTemplates, OutliveTheLauncher) {
  Process supervisor = start(with_library({"batch", "-"}));
  const std::string mark = ask(supervisor, print_mark).out();
  ::kill(cgroup().named("entomb-launcher").at(0), SIGKILL);
  EXPECT_TRUE(eventually([&] { return ask(supervisor, print_mark).out() == mark; }));
  supervisor.finish();
}

TEST_P(WarmTemplates, CancelEndsTheMakingOfOne) {
  write("lib/slow.py", "import os; os.system('exec sleep 999')");
  Process supervisor = start(with_library({"batch", "-"}, "slow"));
  supervisor.write(python_line({"python3", "-c", "pass"}));
  ASSERT_TRUE(eventually([&] { return !cgroup().named("sleep").empty(); }));
  supervisor.signal(SIGINT);
  EXPECT_EQ(Document(supervisor.finish().out).ending(), "cancelled");
}

TEST_P(WarmTemplates, JobsFilesAreCollectedAsUsual) {
  const Finished finished = entomb({"run", "--warm-python", "typing", "--collect", "out", "--adopt-to", "got", "--",
                                    "python3", "-c", "out = open('out', 'w'); out.write('never closed')"});
  EXPECT_EQ(finished.status, 0) << finished.err;
  EXPECT_EQ(read("got/out"), "never closed");
}

// The "interpreter" is the principal's own script. It tells how far it has got, and the job's warning repeats that.
TEST_P(WarmTemplates, AreMadeWithinThePrincipalsCeilings) {
  constexpr uid_t small = 43220;
  constexpr uid_t large = 43221;
  const auto write_script = [&](const std::string& name, const std::string& work) {
    write("lib/python-" + name, "#!/bin/bash\n[[ $1 == -IB ]] || exit 0\n" + work + " && echo got all >&2; exit 1",
          0755);
  };
  write_script("memory", "python3 -c 'b\"x\" * (100 << 20)'");
  write_script("pids", "python3 -c 'import os, signal\nfor _ in range(25): os.fork() or signal.pause()'");
  write_script("wall", "sleep 1.5");
  write_script("workspace", "head -c 2M /dev/zero >file");
  serve({"--policy", write("policy.toml", formatted(R"toml([principals.small]
uid = 43220
argv = true
warm = ["*"]
mounts = ["{0}"]
max = {{ memory = "32MiB", pids = 4, wall = "1s", workspace = "1MiB" }}
[principals.large]
uid = 43221
argv = true
warm = ["*"]
mounts = ["{0}"]
)toml",
                                                    path("lib")))});
  for (const std::string limit : {"memory", "pids", "wall", "workspace"}) {
    const Words words{"run",
                      "--json",
                      "--mount",
                      path("lib") + ":/opt/lib",
                      "--warm-python",
                      "json",
                      "--",
                      "/opt/lib/python-" + limit,
                      "x"};
    EXPECT_EQ(Document(client(words, large).out)["/warnings/0"], "it started cold: got all") << "the control";
    const Document bounded(client(words, small).out);
    EXPECT_EQ(bounded.ending(), "exited 0");
    EXPECT_THAT(bounded["/warnings/0"], EndsWith("reached the " + limit + " limit"));
  }
}

TEST_P(WarmTemplates, PolicyGrantsModulesByName) {
  constexpr uid_t farm = 43220;
  serve({"--policy", write("policy.toml", R"toml([verbs.check]
argv = ["python3", "-c", "print('/dump' in open('/proc/self/maps').read())"]
warm.python = ["colorsys"]
[principals.farm]
uid = 43220
argv = true
verbs = ["check"]
warm = ["typing", "email.*"]
max_open = 1
)toml")});
  const auto run = [&](const std::string& modules) {
    return Document(client({"run", "--json", "--warm-python", modules, "--", "python3", "-c", "pass"}, farm).out);
  };
  EXPECT_EQ(run("typing,email.utils").ending(), "exited 0");
  EXPECT_EQ(run("typing")["/warnings"], "[]");
  EXPECT_EQ(run("typing,colorsys").ending(), "refused denied");
  EXPECT_EQ(client({"run", "--verb", "check"}, farm).out, "True\n");
  EXPECT_THAT(client({"run", "--verb", "check", "--warm-python", "typing"}, farm).err, HasSubstr("does not accept"));
  const Line line = connect_as(farm);
  line.call(1, "open", R"({"request": {"warm": {"python": ["typing"]}}})");
  EXPECT_THAT(line.next_text(), HasSubstr("warm.python: only a job has it"));
}

}  // namespace entomb::test
