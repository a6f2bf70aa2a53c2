#include "core/base/files.hpp"
#include "tests/warm/warm_test.hpp"

namespace entomb::test {

struct SameAsCold : SystemTest {
  // Runs the lines both ways, and returns the warm results.
  std::vector<Document> compare(const std::string& lines, Words flags, const std::string& modules) {
    flags.insert(flags.end(), {"-j", "2"});
    const auto cold = batch(lines, flags);
    flags.insert(flags.end(), {"--warm-python", modules});
    const auto warm = batch(lines, flags);
    EXPECT_THAT(warm, SizeIs(cold.size()));
    for (size_t i = 0; i < std::min(cold.size(), warm.size()); ++i) {
      SCOPED_TRACE(warm[i]["/labels/name"]);
      EXPECT_EQ(warm[i]["/warnings"], "[]");
      EXPECT_EQ(warm[i].ending(), cold[i].ending());
      EXPECT_EQ(warm[i].out(), cold[i].out());
      EXPECT_EQ(warm[i].err(), cold[i].err());
    }
    return warm;
  }

  // Each of programs.txt as a file, and the first few in the other ways too.
  void compare_programs(const std::string& python, const Words& flags = {}) {
    const std::string all = read_file(ENTOMB_SOURCE_DIR "/tests/warm/programs.txt").value();
    std::string lines;
    size_t count = 0;
    for (size_t at = all.find("\n# "); at != std::string::npos; ++count) {
      const size_t start = all.find('\n', at + 1) + 1;
      const std::string name = all.substr(at + 3, start - at - 4);
      at = all.find("\n# ", start);
      const std::string program = all.substr(start, at - start);
      const std::string fields = formatted(R"("labels": {{"name": "{0}"}}, "stdin": {{"text": "é\r\nrest"}}, )"
                                           R"("inputs": [{{"to": "app/__main__.py", "text": {1}}}])",
                                           name, as_json(program));
      lines += python_line({python, "app/__main__.py", "é", "", "-c"}, fields);
      if (count >= 7) continue;
      lines += python_line({python, "-c", program, "x"}, fields);
      lines += python_line({python, "-uB", "-W", "ignore", "-m", "app", "x"}, fields);
      lines += python_line({python, "."}, fields + R"(, "cwd": "app", "env": {"PYTHONPATH": "lib:/opt"})");
    }
    EXPECT_GT(count, 15U);
    const auto warm = compare(lines, flags, "typing,unittest.mock,json,random,multiprocessing");
    ASSERT_THAT(warm, Not(IsEmpty()));
    EXPECT_THAT(warm[0].out(), StartsWith("['app/__main__.py', 'é', '', '-c'] ['/workspace/app', ")) << warm[0];
  }

  // ./dev installs these with micromamba.
  void compare_version(const std::string& version) {
    const std::string folder = ENTOMB_SOURCE_DIR "/build/pythons/" + version;
    if (!std::filesystem::exists(folder)) GTEST_SKIP() << "needs micromamba, for Python " << version;
    compare_programs("/opt/python/bin/python3", {"--mount", folder + ":/opt/python"});
  }
};
INSTANTIATE_TEST_SUITE_P(As, SameAsCold, ::testing::Values(root_user), user_name);

TEST_P(SameAsCold, OnTheHostsPython) { compare_programs("python3"); }
TEST_P(SameAsCold, OnTheOldestPythonFromAMount) { compare_version("3.9"); }
TEST_P(SameAsCold, OnANewPythonFromAMount) { compare_version("3.14"); }

// Debian has them in libpython3.11-testsuite. These are quick, and look closely at imports and at the interpreter.
TEST_P(SameAsCold, OnPythonsOwnRegressionTests) {
  const std::string driver = R"("inputs": [{"path": ")" ENTOMB_SOURCE_DIR R"(/tests/warm/regression_tests.py"}])";
  std::string lines;
  for (const char* name : {"test_pkg", "test_pkgutil", "test_frozen", "test_bisect", "test_copyreg", "test_abc",
                           "test_contextlib", "test_linecache", "test_importlib.import_", "test_secrets"})
    lines += python_line({"python3", "regression_tests.py", name}, driver);
  for (const Document& result :
       compare(lines, {}, "unittest.mock,bisect,typing,json,secrets,pickle,pkgutil,tempfile")) {
    EXPECT_THAT(result.out(), ::testing::ContainsRegex("^ran [1-9]")) << result;
    EXPECT_THAT(result.out(), Not(HasSubstr("_FailedTest")));
  }
}

TEST_P(SameAsCold, ModulesChangesComeWithItsImport) {
  write("lib/meddler/__init__.py", R"(import builtins, os, sys, warnings
sys.path.insert(0, "/first"); sys.path.append("/last")
os.environ["SET"] = "1"; builtins.added = 1; sys.excepthook = print
warnings.simplefilter("error", FutureWarning)
part, pid = "no module yet", os.getpid()
def main(argv=sys.argv): return argv)");
  write("lib/meddler/part.py", "");
  write("lib/reader.py", "import os; setting = os.environ.get('SETTING')");
  const auto warm = compare(python_line({"python3", "-c", R"(
import builtins, os, sys, warnings
def show(): print(sys.path, os.getenv("SET"), hasattr(builtins, "added"), sys.excepthook, warnings.filters[0], flush=True)
show()
import meddler
show(); os.system("echo $SET")
print(meddler.part, meddler.pid == os.getpid(), meddler.main())
import meddler.part
os.environ["SETTING"] = "late"
import reader
print(meddler.part.__name__, reader.setting))",
                                         "word"}),
                            {"--mount", "lib:/opt/lib", "--env", "PYTHONPATH=/opt/lib"}, "meddler.part,reader");
  EXPECT_THAT(warm.at(0).out(), EndsWith("no module yet True ['-c', 'word']\nmeddler.part late\n"));
}

TEST_P(SameAsCold, ModulesLimitsAndHandlersComeWithItsImport) {
  write("lib/tuner.py", R"(import signal, sys
sys.setrecursionlimit(max(sys.getrecursionlimit(), 5000))
signal.signal(signal.SIGPIPE, signal.SIG_DFL))");
  const auto starting_at = [](const char* limit) {
    return python_line({"python3", "-c", R"(
import signal, sys
def show(): print(sys.getrecursionlimit(), signal.getsignal(signal.SIGPIPE).name)
show(); sys.setrecursionlimit(int(sys.argv[1]))
import tuner
show())",
                        limit});
  };
  const auto warm = compare(starting_at("1000") + starting_at("2000") + starting_at("9000"),
                            {"--mount", "lib:/opt/lib", "--env", "PYTHONPATH=/opt/lib"}, "tuner");
  EXPECT_EQ(warm.at(0).out(), "1000 SIG_IGN\n5000 SIG_DFL\n");
}

TEST_P(SameAsCold, ModuleSeesWhatTheProgramHasChanged) {
  write("lib/base.py", R"(size, names = 1, ["old"]
class Shape:
  def area(self): return "old"
unit = Shape(); unit.color = "old")");
  write("lib/reader.py", "from sys import stdin");
  write("lib/clock.py", "import time\ndef now(read=time.time): return read()");
  write("lib/sized.py", "import base; twice = getattr(base, 'size') * 2");
  write("lib/named.py", "import base; last = base.names[-1]");
  write("lib/shaped.py", "import base; area = base.Shape().area()");
  write("lib/colored.py", "import base; color = base.unit.color");
  write("lib/aged.py", "import warnings; warnings.warn('aged', DeprecationWarning)");
  write("lib/starred.py", "from base import *");
  write("lib/other.py", "import base, sys");
  const auto warm = compare(python_line({"python3", "-c", R"(
import base, io, sys, time, warnings
warnings.simplefilter("error")
try: import aged
except DeprecationWarning as error: print(error)
sys.stdin, time.time, base.size, base.Shape.area = io.StringIO("own"), lambda: 5, 2, lambda _: "new"
base.names.append("new"); base.unit.color = "new"
import reader, clock, sized, named, shaped, colored, starred
opened = []
sys.addaudithook(lambda event, details: event == "open" and opened.append(details[0]))
import other
print(reader.stdin.read(), clock.now(), sized.twice, named.last, shaped.area, colored.color, starred.size)
print('/dump' in open('/proc/self/maps').read() and len(opened) > 1))"}),
                            {"--mount", "lib:/opt/lib", "--env", "PYTHONPATH=/opt/lib"},
                            "reader,clock,sized,named,shaped,colored,aged,starred,other");
  EXPECT_EQ(warm.at(0).out(), "aged\nown 5 4 new new new 2\nFalse\n");
}

TEST_P(SameAsCold, ModulesPatchesAndExitFunctionsComeWithItsImport) {
  write("lib/base.py", "table, names, marks = {}, [], set()\nclass Shape:\n  def area(self): return 'old'");
  write("lib/before.py", "import base; area = base.Shape().area()");
  write("lib/patcher.py", R"(import atexit, base, os
os.cpu_count = lambda: 99
base.Shape.area, base.added = lambda _: "new", 1
base.table["key"] = 1; base.names.append("name"); base.marks.add("mark")
atexit.register(print, "patcher ends")
os.register_at_fork(after_in_child=lambda: os.write(1, b"forked")))");
  write("lib/after.py", "import base; area = base.Shape().area()");
  std::string lines;
  for (const char* imports :
       {"", "import patcher", "import after; print(after.area)",
        "import patcher, before, after; print(before.area, after.area)",
        "import patcher; del sys.modules['patcher']; import patcher", "base.Shape.area = None; import patcher",
        "import patcher; os.fork() or os._exit(0); os.wait()", "atexit.register(print, 1); import patcher"}) {
    lines +=
        python_line({"python3", "-c",
                     formatted("import atexit, base, os, sys\n{}\nprint(os.cpu_count() == 99, base.Shape().area(), "
                               "hasattr(base, 'added'), base.table, base.names, base.marks)",
                               imports)});
  }
  const auto warm = compare(lines, {"--mount", "lib:/opt/lib", "--env", "PYTHONPATH=/opt/lib"}, "before,patcher,after");
  EXPECT_EQ(warm.at(0).out(), "False old False {} [] set()\n");
  EXPECT_EQ(warm.at(1).out(), "True new True {'key': 1} ['name'] {'mark'}\npatcher ends\n");
}

// glibc 2.42 puts one below each thread's stack. Before Linux 6.13 the call fails, and it falls back as this does.
TEST_P(SameAsCold, GuardPagesStay) {
  write("lib/guarded.py", R"(import ctypes, mmap
used, unused = (mmap.mmap(-1, 3 * 4096, mmap.MAP_PRIVATE) for _ in "12")
used[:1] = used[-1:] = b"x"
for pages in used, unused:
    try:
        pages.madvise(102, 4096, 4096)
    except OSError:
        ctypes.CDLL(None).mprotect(ctypes.byref(ctypes.c_char.from_buffer(pages, 4096)), 4096, 0))");
  const auto touch = [](const char* name) {
    return python_line({"python3", "-u", "-c",
                        formatted("from guarded import *; print(used[0], used[-1], unused[0]); {}[4096]", name)});
  };
  for (const Document& result :
       compare(touch("used") + touch("unused"), {"--mount", "lib:/opt/lib", "--env", "PYTHONPATH=/opt/lib"}, "guarded"))
    EXPECT_EQ(result.out() + result.ending(), "120 120 0\nsignaled SIGSEGV");
}

TEST_P(SameAsCold, WithNumpy) {
  const auto warm = compare(python_line({"python3", "-c", R"(
import numpy as np
matrix = np.arange(90_000.0).reshape(300, 300) / 1e4 + np.eye(300)
print(np.linalg.solve(matrix, matrix @ np.ones(300)).round(6).sum(), np.fft.fft([1, 0]), np.float64(1) / 0)
np.random.seed(1); print(np.random.rand())
np.zeros(3)[5])"}),
                            {}, "numpy");
  EXPECT_THAT(warm.at(0).out(), StartsWith("300.0 "));
}

// It could not be imported a second time. The changes are a library's, since a job's own would make it start cold.
TEST_P(SameAsCold, NativeLibraryIsKeptAfterHarmlessChanges) {
  write("lib/harmless.py", R"(import os, sys, textwrap
del sys.modules["textwrap"]
import textwrap
sys.modules["cython_runtime"] = type(sys)("cython_runtime")
sys.modules["pickle5"] = None
os.environ["UNREAD"], os.killpg = "1", None)");
  const auto warm = compare(python_line({"python3", "-c", R"(
import harmless, sys
open("main.py", "w").close(); sys.path.insert(0, "main.py")
opened = []
sys.addaudithook(lambda event, details: event == "open" and opened.append(details[0]))
import numpy
print(numpy.arange(4).sum(), '/dump' in open('/proc/self/maps').read() and len(opened) > 1))"}),
                            {"--mount", "lib:/opt/lib", "--env", "PYTHONPATH=/opt/lib"}, "numpy");
  EXPECT_EQ(warm.at(0).out(), "6 False\n");
}

// The backport replaces what typing_extensions does.
TEST_P(SameAsCold, NativeLibraryIsKeptWhileItsUsersAreImportedAgain) {
  write("lib/backport.py", R"(import typing
for name in "_check_generic", "_collect_parameters":
    if real := getattr(typing, name, None): setattr(typing, name, lambda *given, real=real: real(*given)))");
  write("lib/patcher.py", "import colorsys; colorsys.rgb_to_yiq = lambda *_: 'new'");
  write("lib/client.py", "import colorsys, numpy; color = colorsys.rgb_to_yiq(0, 0, 0)");
  const auto warm =
      compare(python_line({"python3", "-c", "import backport, numpy.typing; print(numpy.ones(2).sum())"}) +
                  python_line({"python3", "-c", "import patcher, client; print(client.color)"}),
              {"--mount", "lib:/opt/lib", "--env", "PYTHONPATH=/opt/lib"}, "numpy.typing,client");
  EXPECT_EQ(warm.at(0).out() + warm.at(1).out(), "2.0\nnew\n");
}

TEST_P(SameAsCold, ModulesLoggersComeWithItsImport) {
  write("lib/talker.py", R"(import logging
child, log = logging.getLogger("talker.a.b"), logging.getLogger("talker")
log.addHandler(logging.NullHandler()); log.setLevel(logging.INFO))");
  write("lib/sharer.py", "import logging; log = logging.getLogger('talker')");
  std::string lines;
  for (const char* program :
       {"logging.getLogger('talker').warning('x')", "logging.config.dictConfig({'version': 1}); import talker",
        "logging.setLoggerClass(type('Own', (logging.Logger,), {})); import talker",
        "import sharer; print(sharer.log is logging.getLogger('talker'))", "import sharer, talker",
        "logging.getLogger('talker.a'); logging.getLogger('talker.c'); import talker",
        "logging.getLogger('talker').addHandler(logging.StreamHandler()); import talker; talker.child.info('x')"}) {
    lines += python_line({"python3", "-c",
                          formatted(R"(import logging.config
{}
for name, log in sorted(logging.root.manager.loggerDict.items()):
    if isinstance(log, logging.Logger): print(log, log.parent, log.disabled, log.handlers))",
                                    program)});
  }
  for (const char* modules : {"talker,sharer", "talker,sharer,numpy"}) {
    const auto warm = compare(lines, {"--mount", "lib:/opt/lib", "--env", "PYTHONPATH=/opt/lib"}, modules);
    EXPECT_EQ(warm.at(0).err(), "x\n");
    EXPECT_THAT(warm.at(1).out(), StartsWith("<Logger talker (INFO)> <RootLogger root (WARNING)> False [<NullHandler"));
  }
}

TEST_P(SameAsCold, TextThatOnlyResemblesAChange) {
  const auto warm = compare(python_line({"python3", "-c", R"(
import os, numpy as np
def dispatch(x: np.ndarray = None, y: np.ndarray = None):
    import json  # Not with os.environ.update() or patch().
a: np.ndarray = np.zeros(1)
a[np.newaxis] = environment = 1
print(a, os.environ.get("D") == "1", np.pi!=3))"}),
                            {}, "numpy");
  EXPECT_EQ(warm.at(0).out(), "[1.] False True\n");
}

// These would go wrong on memory that is mapped from a file.
TEST_P(SameAsCold, PreloadedMemoryCanGrowBeZeroedAndBeShared) {
  write("lib/holder.py", R"(import mmap
block = bytearray(b"x" * 200_000)
private = mmap.mmap(-1, 8192, mmap.MAP_PRIVATE); private[:4] = b"full"
shared = mmap.mmap(-1, 4096); shared[:4] = b"mine")");
  const std::string line = python_line({"python3", "-c", R"(
import holder, mmap, os
holder.block += b"y" * 50_000_000
holder.private.madvise(mmap.MADV_DONTNEED)
print(holder.block.count(b"x"), holder.private[:4], holder.shared[:4], flush=True)
if os.fork() == 0: holder.shared[:4] = b"kids"; os._exit(0)
os.wait(); print(holder.shared[:4]))"});
  const auto warm = compare(line + line + line, {"--mount", "lib:/opt/lib", "--env", "PYTHONPATH=/opt/lib"}, "holder");
  EXPECT_EQ(warm.at(2).out(), "200000 b'\\x00\\x00\\x00\\x00' b'mine'\nb'kids'\n");
}

TEST_P(SameAsCold, WithOtherLimitsAndSettings) {
  const Words argv{"python3", "-X", "faulthandler", "-c", R"(
import ctypes, os, resource, sys
sys.setrecursionlimit(10**7)
print(resource.getrlimit(resource.RLIMIT_STACK), os.sched_getaffinity(0), sorted(os.environ), sys.stdout.encoding)
nested = []
for _ in range(int(sys.argv[1])): nested = [nested]
print(len(repr(nested))))"};
  const auto with_depth = [&](const char* depth) {
    Words whole = argv;
    whole.emplace_back(depth);
    return whole;
  };
  const auto warm =
      compare(python_line(with_depth("9"), R"("limits": {"cores": [0], "pids": 1, "workspace": "4KiB"})") +
                  python_line(with_depth("9"), R"("env": {"LANG": "C", "PYTHONPATH": ""})") +
                  python_line(with_depth("9"), R"("network": {"allow": ["127.0.0.1:9"]})") +
                  python_line(with_depth("9"), R"("limits": {"stack": "unlimited"})") +
                  python_line(with_depth("1400"), R"("limits": {"stack": "256MiB"})"),
              {}, "typing");
  EXPECT_THAT(warm.at(4).out(), EndsWith("2802\n"));
}

// Those of torch ask this, and would crash on a yes.
TEST_P(SameAsCold, DestructorsFindPythonEnded) {
  write("lib/late.cpp", R"(#include <cstdio>
extern "C" int Py_IsInitialized();
struct Late { ~Late() { std::printf("%d", Py_IsInitialized()); } } late;)");
  write("lib/holder.py", "import ctypes; ctypes.CDLL('/opt/lib/late')");
  ASSERT_EQ(outside("g++ -shared -fPIC lib/late.cpp -o lib/late").err, "");
  const auto warm = compare(python_line({"python3", "-c", "import holder"}),
                            {"--mount", "lib:/opt/lib", "--env", "PYTHONPATH=/opt/lib"}, "holder");
  EXPECT_EQ(warm.at(0).out(), "0");
}

TEST_P(SameAsCold, LastFlushFails) {
  const auto warm = compare(python_line({"python3", "-c", "import os; print('x' * 5000); os.close(1)"}), {}, "json");
  EXPECT_EQ(warm.at(0).ending(), "exited 120");
}

TEST_P(SameAsCold, PreloadedFileIsFlushed) {
  write("lib/fast.py", "out = open(1, 'w', closefd=False)");
  const auto warm = compare(python_line({"python3", "-c", "import fast; fast.out.write('answer')"}),
                            {"--mount", "lib:/opt/lib", "--env", "PYTHONPATH=/opt/lib"}, "fast");
  EXPECT_EQ(warm.at(0).out(), "answer");
}

TEST_P(SameAsCold, WithAnOverlayOrNothingOnThePath) {
  write("lib/placeholder", "");
  const Words argv{"python3", "-c", "import os, sys; print(sys.path, [os.environ['PYTHONPATH']])"};
  const auto warm = compare(
      python_line(argv, R"("env": {"PYTHONPATH": "/opt/lib"})") + python_line(argv, R"("env": {"PYTHONPATH": ""})"),
      {"--overlay", "lib:/opt/lib"}, "json");
  EXPECT_THAT(warm.at(1).out(), EndsWith(" ['']\n"));
}

TEST_P(SameAsCold, StdinFromAPipe) {
  Process job = start({"run", "-i", "--warm-python", "typing", "--", "python3", "-c",
                       "import sys; print(sys.stdin.seekable(), sys.stdin.buffer.name, input())"});
  job.write("line\n");
  const Finished finished = job.finish();
  EXPECT_EQ(finished.out, "False <stdin> line\n");
  EXPECT_EQ(finished.err, "");
}

// Each job's own stack and libraries then lie exactly where the template's must go.
TEST_P(SameAsCold, WithoutRandomAddresses) {
  const Finished finished = outside(
      "setarch -R $ENTOMB run --warm-python colorsys -- python3 -c "
      "'import time; print(\"/dump\" in open(\"/proc/self/maps\").read(), time.time() > 0)'");
  EXPECT_EQ(finished.out, "True True\n");
  EXPECT_EQ(finished.err, "");
}

}  // namespace entomb::test
