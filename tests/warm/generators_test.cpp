// Random numbers are as after a cold start: new in each job, unless a module has seeded them with a constant.

#include "tests/warm/warm_test.hpp"

namespace entomb::test {

struct WarmGenerators : SystemTest {
  // Three jobs print `expression`, with all names of a preloaded module whose text is `source`.
  std::vector<Document> draw(const std::string& source, const std::string& expression) {
    write("lib/drawn.py", source);
    const std::string line = python_line({"python3", "-c", "from drawn import *; print(" + expression + ")"});
    return batch(line + line + line, with_library({}, "drawn"));
  }

  static size_t count_different_words(const std::vector<Document>& results) {
    std::set<std::string> words;
    for (const Document& result : results) {
      EXPECT_EQ(result.ending(), "exited 0") << result;
      std::istringstream text(result.out());
      for (std::string word; text >> word;) words.insert(word);
    }
    return words.size();
  }

  void expect_cold(const std::string& source, const std::string& expression, const std::string& reason) {
    SCOPED_TRACE(source);
    const auto results = draw(source, expression);
    EXPECT_EQ(count_different_words(results), 3U);
    EXPECT_THAT(results.at(0)["/warnings/0"], AllOf(StartsWith("it started cold: "), HasSubstr(reason)));
  }

  void compile(const std::string& name, const std::string& source) {
    write("lib/" + name + ".cpp", source);
    const Finished built = outside(formatted("g++ -shared -fPIC lib/{0}.cpp -o lib/lib{0}.so", name));
    ASSERT_EQ(built.status, 0) << built.err;
  }
};
INSTANTIATE_TEST_SUITE_P(As, WarmGenerators, ::testing::Values(ordinary_user), user_name);

TEST_P(WarmGenerators, ThatAreUnusedAreSeededAnew) {
  const auto results = draw(R"(import multiprocessing, numpy, random, secrets, ssl, tempfile, uuid
class Own(random.Random): pass
own, hidden = Own(), [random.Random().random]
modern, legacy = numpy.random.default_rng(), numpy.random.RandomState()
tempfile.gettempdir())",
                            "random.random(), own.random(), hidden[0](), numpy.random.rand(), modern.random(), "
                            "modern.bit_generator._seed_seq.spawn(1)[0].generate_state(2, 'u8')[0], legacy.rand(), "
                            "ssl.RAND_bytes(8).hex(), secrets.token_hex(), tempfile.mktemp(), uuid.uuid4(), "
                            "multiprocessing.current_process().authkey.hex()");
  EXPECT_EQ(count_different_words(results), 3U * 12);
  for (const Document& result : results) EXPECT_EQ(result["/warnings"], "[]");
}

TEST_P(WarmGenerators, ThatHaveAConstantSeedGoOnFromThere) {
  const std::string expression = "first, own.random(), modern.random(), libc.rand()";
  const auto results = draw(R"(import ctypes, numpy, random
libc = ctypes.CDLL(None)
libc.srand(3)
own, modern = random.Random(1), numpy.random.default_rng(5)
first = own.random())",
                            expression);
  const Finished cold = outside("cd lib; /usr/bin/python3 -Bc 'from drawn import *; print(" + expression + ")'");
  EXPECT_THAT(cold.out, StartsWith("0.134364"));
  for (const Document& result : results) EXPECT_EQ(result.out() + result["/warnings"], cold.out + "[]");
}

// A cold job's generator is seeded only when the job imports the module.
TEST_P(WarmGenerators, SeedingASharedOneMeansAColdStart) {
  for (const std::string library : {"random", "numpy.random"}) {
    write("lib/seeder.py", formatted("import {} as r; r.seed(0)", library));
    const auto results =
        batch(python_line(
                  {"python3", "-c", formatted("import {} as r; r.seed(1); import seeder; print(r.random())", library)}),
              with_library({}, "seeder"));
    EXPECT_THAT(results.at(0).out(), StartsWith(library == "random" ? "0.844421" : "0.548813"));
    EXPECT_THAT(results.at(0)["/warnings/0"], HasSubstr("used or replaced"));
  }
}

// As the real one does, the stand-in reads 8 bytes of /dev/urandom for its default generator.
TEST_P(WarmGenerators, TorchsIsSeededAnew) {
  write("lib/torch.py", R"(import array
class Generator:
    def manual_seed(self, seed): self._seed = self._state = seed; return self
    def initial_seed(self): return self._seed
    def get_state(self): return array.array("Q", [self._state])
    def seed(self):
        with open("/dev/urandom", "rb", 0) as file: self.manual_seed(int.from_bytes(file.read(8), "little"))
default_generator = Generator()
default_generator.seed()
def rand():
    default_generator._state ^= default_generator._state >> 7
    return default_generator._state)");
  const auto results = draw("import torch", "torch.rand()");
  EXPECT_EQ(count_different_words(results), 3U);
  EXPECT_EQ(results.at(0)["/warnings"], "[]");
  expect_cold("import torch; weight = [torch.rand()]", "weight", "importing torch takes random numbers");
}

TEST_P(WarmGenerators, ValuesThatWereDrawnMeanAColdStart) {
  for (const char* source : {
           "import random; value = random.random()",
           "import random; value = random.random(); random.seed(1)",
           "import os; value = os.urandom(8).hex()",
           "import ssl; value = ssl.RAND_bytes(8).hex()",
           "value = open('/proc/sys/kernel/random/uuid').read()",
           "import os; value = os.popen('od -An -N8 -tx8 /dev/urandom').read()",
           "import numpy; value = numpy.random.default_rng().random()",
       })
    expect_cold(source, "value", "takes random numbers");
  expect_cold("import copy, random; one = random.Random(); twin = copy.copy(one)", "one.random() + twin.random()",
              "takes random numbers");
}

TEST_P(WarmGenerators, SeedsFromTheClockMeanAColdStart) {
  expect_cold("import random, time; own = random.Random(time.time())", "own.random()", "differently at each import");
  expect_cold("import time; began = time.time()", "began", "drawn.began keeps the time");
  const auto in_seconds = draw("import ctypes, time; ctypes.CDLL(None).srand(int(time.time()))", "");
  EXPECT_THAT(in_seconds.at(0)["/warnings/0"], HasSubstr("differently at each import"));
}

TEST_P(WarmGenerators, OfUnknownLibrariesMeanAColdStart) {
  compile("kernel", R"(#include <sys/random.h>
static int state; static auto ignored = getrandom(&state, sizeof state, 0);
extern "C" int next() { return ++state; })");
  expect_cold("import ctypes; own = ctypes.CDLL('/opt/lib/libkernel.so')", "own.next()", "importing drawn takes");

  compile("device", R"(#include <random>
extern "C" int next() { static std::mt19937 engine(std::random_device{}()); return engine(); })");
  const std::string load = "import ctypes; own = ctypes.CDLL('/opt/lib/libdevice.so')";
  expect_cold(load + "; own.next()", "own.next()", "takes random numbers");
  const auto unused = draw(load, "own.next()");
  EXPECT_EQ(count_different_words(unused), 3U);
  EXPECT_EQ(unused.at(0)["/warnings"], "[]");
}

TEST_P(WarmGenerators, NativeSeedsFromTheClockOrTheProcessorMeanAColdStart) {
  const std::pair<std::string, std::string> cases[] = {
      {"timespec now; clock_gettime(CLOCK_MONOTONIC, &now); value = now.tv_nsec", "libseed.so reads the clock"},
      {"value = time(nullptr) + (long)&value", "libseed.so reads the clock"},
      {"value = __builtin_ia32_rdtsc()", "libseed.so reads the processor's clock"},
      {R"(asm volatile("rdrand %0" : "=r"(value)))", "libseed.so takes random numbers"}};
  for (const auto& [statements, reason] : cases) {
    compile("seed", "#include <ctime>\nstatic long draw() { long value; " + statements + R"(; return value; }
static long* seed = new long(draw());
extern "C" int next() { return *seed; })");
    expect_cold("import ctypes; own = ctypes.CDLL('/opt/lib/libseed.so')", "own.next()", reason);
  }
}

}  // namespace entomb::test
