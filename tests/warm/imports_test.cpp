// Whatever could change an import makes the job start cold. Each case prints what a cold job prints.

#include "tests/warm/warm_test.hpp"

namespace entomb::test {

struct WarmImports : SystemTest {
  static constexpr const char* print_word = "import probe; print(probe.word)";

  static void expect_cold(const Document& result, const std::string& out, const std::string& reason) {
    EXPECT_EQ(result.out(), out) << result;
    EXPECT_THAT(result["/warnings/0"], AllOf(StartsWith("it started cold: "), HasSubstr(reason)));
  }
  static void expect_warm(const Document& result, const std::string& out) {
    EXPECT_EQ(result.out() + result["/warnings"], out + "[]") << result;
  }
  static std::string line_with_input(const std::string& to, const std::string& text, const std::string& more = "") {
    return python_line({"python3", "-c", print_word},
                       formatted(R"("inputs": [{{"to": {}, "text": {}}}]{})", as_json(to), as_json(text), more));
  }
};
INSTANTIATE_TEST_SUITE_P(As, WarmImports, ::testing::Values(ordinary_user), user_name);

TEST_P(WarmImports, CacheOnThePath) {
  write("lib/probe.py", "word = 'mounted'");
  ASSERT_EQ(job("echo \"word = 'cached'\" >/opt/c/probe.py", {"--state", "state", "--cache", "c:/opt/c"}).ending(),
            "exited 0");
  const auto line = [](const std::string& path, const std::string& target) {
    return python_line(
        {"python3", "-c", print_word},
        formatted(R"("env": {{"PYTHONPATH": "{}"}}, "caches": [{{"name": "c", "to": "{}"}}])", path, target));
  };
  const auto results = batch(line("/opt/c:/opt/lib", "/opt/c") + line("/opt/c", "/opt/c") + line("/home/job/c", "~/c") +
                                 line("/opt/lib", "/opt/c") + line("/opt/lib", "."),
                             with_library({"--state", "state"}, "probe"));
  ASSERT_THAT(results, SizeIs(5));
  expect_cold(results[0], "cached\n", "look into /opt/c");
  expect_cold(results[1], "cached\n", "look into /opt/c");
  expect_cold(results[2], "cached\n", "look into /home/job/c");
  expect_warm(results[3], "mounted\n");
  expect_cold(results[4], "cached\n", "take the place");
}

TEST_P(WarmImports, JobsFileWhereTheTemplateFoundNone) {
  write("lib/probe.py", R"(import os
word = "plain"
try:
    from optional import word
except ImportError:
    pass
for path in "probe.conf", os.path.expanduser("~/.config/probe"):
    if os.path.exists(path): word = open(path).read()
word = os.environ.get("WORD", word))");
  const std::string version = outside("/usr/bin/python3 -c 'import sys; print(end=sys.version[:4])'").out;
  const std::string user_site = "~/.local/lib/python" + version + "/site-packages/";
  const auto results =
      batch(line_with_input("other.py", "") + line_with_input("probe/data", "") +
                line_with_input("optional.py", "word = 'own'") + line_with_input("probe/__init__.py", "word = 'own'") +
                line_with_input("probe.conf", "own") + line_with_input("~/.config/probe", "own") +
                line_with_input(user_site + "a.pth", "import os; os.environ['WORD'] = 'own'") +
                line_with_input("sub/optional.py", "word = 'own'", R"(, "cwd": "sub")"),
            with_library({}, "probe"));
  ASSERT_THAT(results, SizeIs(8));
  for (size_t i = 0; i < 2; ++i) expect_warm(results[i], "plain\n");
  for (size_t i = 2; i < results.size(); ++i) expect_cold(results[i], "own\n", "one of the job's own files");
}

TEST_P(WarmImports, InputInAnOverlayOnThePath) {
  write("lib/probe.py", "from colorsys import __name__ as word");
  write("over/package/__init__.py", "");
  const auto results =
      batch(line_with_input("over/other.py", "") + line_with_input("over/colorsys.py", "__name__ = 'own'"),
            {"--mount", "lib:/opt/lib", "--overlay", "over:over", "--env", "PYTHONPATH=/workspace/over:/opt/lib",
             "--warm-python", "probe,package"});
  expect_warm(results.at(0), "colorsys\n");
  expect_cold(results.at(1), "own\n", "take the place");
}

TEST_P(WarmImports, ChangedDataFileOrNewSubmodule) {
  write("lib/probe/__init__.py", R"(word = open("/opt/lib/data/word").read()
try:
    from .late import word
except ImportError:
    pass)");
  write("lib/data/word", "old");
  Process supervisor = start(with_library({"batch", "-"}, "probe"));
  const auto ask = [&] {
    supervisor.write(python_line({"python3", "-c", print_word}));
    return Document(supervisor.read_line());
  };
  expect_warm(ask(), "old\n");
  write("lib/data/word", "newer");
  expect_cold(ask(), "newer\n", "files have changed");
  expect_warm(ask(), "newer\n");
  write("lib/probe/late.py", "word = 'late'");
  expect_cold(ask(), "late\n", "files have changed");
  supervisor.finish();
}

TEST_P(WarmImports, ModuleThatUsesOrChangesWhatIsTheJobs) {
  const std::array<std::string, 3> cases[] = {
      {"import sys; word = sys.argv[1:]", "['word']", "reads sys.argv"},
      {"word = input()", "line", "reads stdin"},
      {"import os; word = os.listdir()", "['file']", "lists /workspace"},
      {"print(end='loud '); word = 1", "loud 1", "print as they are imported"},
      {"open('/tmp/made', 'w').close(); word = open('/tmp/made').name", "/tmp/made", "writes /tmp/made"},
      {"import os; os.chdir('/tmp'); word = 1", "1", "changes the current folder"},
      {"import logging; logging.basicConfig(); word = 1", "1", "configures the root logger"},
      {"import decimal; word = decimal.getcontext().prec = 50", "50", "context of decimal"},
      {"import os; os.umask(0); word = 1", "1", "changes the umask"},
      {"import resource as r; r.setrlimit(r.RLIMIT_NOFILE, (99, 99)); word = 1", "1", "changes the rlimits"}};
  for (const auto& [source, word, reason] : cases) {
    write("lib/probe.py", source);
    const std::string line = python_line({"python3", "-c", print_word, "word"},
                                         R"("stdin": {"text": "line"}, "inputs": [{"to": "file", "text": ""}])");
    expect_cold(batch(line, with_library({}, "probe")).at(0), word + "\n", reason);
  }
}

TEST_P(WarmImports, ChangeThatTheJobMakesBeforeANativeLibrarysImport) {
  const std::pair<std::string, std::string> cases[] = {
      {"import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'\nimport numpy; print(1)", "1"},
      {"import sys; sys.modules['ctypes'] = None; import numpy; print(numpy.ctypeslib.ctypes)", "None"},
      {"import os as o\ndef late():\n  import numpy\no.putenv = None\ntry: late()\nexcept TypeError: print(2)", "2"},
      {"import os as o; o.fspath = str; import numpy; print(numpy.compat.os_fspath.__name__)", "str"},
      {"import os\nif '#(': os.fspath = str\nimport numpy; print(numpy.compat.os_fspath.__name__)", "str"},
      {"exec(input()); import numpy; print(numpy.ctypeslib.ctypes)", "None"}};
  std::string lines;
  for (const auto& [program, out] : cases)
    lines +=
        python_line({"python3", "-c", program}, R"("stdin": {"text": "import sys; sys.modules['ctypes'] = None"})");
  lines += python_line({"python3", "-c", "import own.guard, numpy; print(numpy.ctypeslib.ctypes)"},
                       R"("inputs": [{"to": "own/guard.py", "text": "import sys; sys.modules['ctypes'] = None"}])");
  lines += python_line({"python3", "-c", "import numpy, os; os.environ['LATE'] = '1'; os.getcwd = None; print(1)"});
  const auto results = batch(lines, {"-j", "2", "--warm-python", "numpy"});
  ASSERT_THAT(results, SizeIs(std::size(cases) + 2));
  for (size_t i = 0; i < std::size(cases); ++i) expect_cold(results[i], cases[i].second + "\n", "loaded library");
  expect_cold(results[std::size(cases)], "None\n", "loaded library");
  expect_warm(results.back(), "1\n");
}

// Only here can a job neither start cold nor import the module again.
TEST_P(WarmImports, ChangeThatALibraryMakesBeforeANativeOnesImport) {
  write("lib/native.cpp",
        "#include <cstdlib>\nstatic bool is_set = std::getenv(\"WORD\");\n"
        "extern \"C\" int word() { return is_set; }");
  ASSERT_EQ(outside("g++ -shared -fPIC lib/native.cpp -o lib/libnative.so").err, "");
  write("lib/probe.py", "import ctypes; word = ctypes.CDLL('/opt/lib/libnative.so').word()");
  write("lib/setter.py", "import os, sys; os.environ[sys.argv[1]] = '1'");
  const auto results =
      batch(python_line({"python3", "-c", std::string("import setter; ") + print_word, "OTHER"}) +
                python_line({"python3", "-c", std::string("import os; os.environ['WORD'] = '1'; ") + print_word}) +
                python_line({"python3", "-c", std::string("import setter; ") + print_word, "WORD"}),
            with_library({}, "probe"));
  expect_warm(results.at(0), "0\n");
  expect_cold(results.at(1), "1\n", "loaded library");
  EXPECT_EQ(results.at(2).out() + results.at(2).ending(), "exited 125");
  EXPECT_THAT(results.at(2).err(), StartsWith("entomb: probe is loaded already"));
}

// Python takes the lock of `package.part` before it imports the package.
TEST_P(WarmImports, NativeLibraryIsNotLoadedTwiceThroughItsPackage) {
  write("lib/patcher.py", "import os; os.fspath = str");
  const auto results =
      batch(python_line({"python3", "-c", "import patcher, numpy.core._multiarray_umath"}), with_library({}, "numpy"));
  EXPECT_EQ(results.at(0).ending(), "exited 125");
  EXPECT_THAT(results.at(0).err(), StartsWith("entomb: numpy.core._multiarray_umath is loaded already"));
}

TEST_P(WarmImports, ChangeAtAnyDepthArrivesWithItsImport) {
  write("lib/base.py", R"(import types
settings = {"a": {"b": [1]}, "t": ({"c": 1},)}
tree = types.SimpleNamespace(branch=types.SimpleNamespace(leaves=set()))
def show(): print(settings, tree))");
  write("lib/first.py", "import base; base.settings['a']['b'].append(2); base.settings['new'] = {}");
  write("lib/second.py", R"(import base, first, logging; logging.disable()
base.settings['t'][0]['c'] = base.settings['new']['d'] = 2; base.tree.branch.leaves.add(2))");
  write("lib/reader.py", "import base; seen = list(base.settings['a']['b'])");
  for (const std::string program :
       {"import base, logging; base.show(); print(logging.root.manager.disable)", "import base, first; base.show()",
        "import base, logging, second; base.show(); print(logging.root.manager.disable)",
        "import base; base.settings['a']['b'].clear(); import reader; print(reader.seen)",
        "import base, first, reader; print(reader.seen)"}) {
    const auto results = batch(python_line({"python3", "-c", program}), with_library({}, "reader,first,second"));
    expect_warm(results.at(0), outside(formatted("cd lib; python3 -Bc \"{}\"", program)).out);
  }
}

// As sysconfig does with its variables.
TEST_P(WarmImports, ThingMadeAtItsFirstUseByTheJobTooIsNoRival) {
  write("lib/base.py", R"(made = None
def make():
    global made
    if made is None:
        made = {}
        import data
        made["a"] = data.a
    return made)");
  write("lib/data.py", "a = 1");
  write("lib/native.cpp", "");
  ASSERT_EQ(outside("g++ -shared -fPIC lib/native.cpp -o lib/libnative.so").err, "");
  write("lib/probe.py", "import base, ctypes; word = base.make(); ctypes.CDLL('/opt/lib/libnative.so')");
  write("lib/user.py", "import base; base.make()");
  const std::string program = std::string("import user; ") + print_word;
  expect_warm(batch(python_line({"python3", "-c", program}), with_library({}, "numpy,probe")).at(0), "{'a': 1}\n");
}

TEST_P(WarmImports, SettingThatAnInstalledModuleChangesIsSeenBesideANativeLibrary) {
  write("lib/base.py", "settings = {'a': 1}; level = 1; names = []");
  write("lib/probe.py", "import base; word = base.settings['a'], base.level, len(base.names)");
  write("lib/item.py", "import base; base.settings['a'] = 2");
  write("lib/attribute.py", "import base; base.level = 2");
  write("lib/member.py", "import base; base.names.append(len)");
  const auto line = [](const std::string& setter) {
    return python_line({"python3", "-c", "import " + setter + "; " + print_word});
  };
  const auto results = batch(line("item") + line("attribute") + line("member"), with_library({}, "numpy,probe"));
  expect_warm(results.at(0), "(2, 1, 0)\n");
  expect_warm(results.at(1), "(1, 2, 0)\n");
  expect_warm(results.at(2), "(1, 1, 1)\n");
}

}  // namespace entomb::test
